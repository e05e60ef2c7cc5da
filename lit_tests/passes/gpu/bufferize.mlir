// RUN: wengert-opt %s -p gpu-fuse,gpu-bufferize | filecheck %s

// A map that only adds into an array stays parallel.
// CHECK-LABEL: @shared
// CHECK:         loop.parallel(%n)
// CHECK-NEXT:      loop.parallel({{.*}}) ([[J:%\w+]]: i64) {
// CHECK-NEXT:        [[TERM:%\w+]] = loop.load(%term, [[J]])
// CHECK-NEXT:        device.combine(%sum, [[J]], [[TERM]])
wg.func @shared(%n: i64, %start: tensor<100xf64>, %term: tensor<100xf64>) {
  %total = wg.map(%n, %start, carried=1) : tensor<100xf64> (%i: i64, %sum: tensor<100xf64>) {
    %next = wg.accumulate(%sum, %term) : tensor<100xf64>
    wg.yield(%next)
  }
  wg.yield(%total)
}

// CHECK-LABEL: @add_at
// CHECK-NOT:     wg.for
// CHECK:           [[PLACE:%\w+]] = loop.load(%places,
// CHECK:           device.combine(%y, [[PLACE]],
wg.func @add_at(%x: tensor<100xf64>, %pieces: tensor<1000xf64>, %places: tensor<1000xi64>) {
  %y = wg.scatter(%x, %pieces, %places, add=true) : tensor<100xf64>
  wg.yield(%y)
}

// There is no atomic addition of bytes, so those go in order.
// CHECK-LABEL: @add_bytes_at
// CHECK:         wg.for
// CHECK:           loop.load(%places,
wg.func @add_bytes_at(%x: tensor<100xi8>, %pieces: tensor<1000xi8>, %places: tensor<1000xi64>) {
  %y = wg.scatter(%x, %pieces, %places, add=true) : tensor<100xi8>
  wg.yield(%y)
}

// Where indices repeat the last write must win. An atomic maximum finds it for each place, and only it is made.
// CHECK-LABEL: @put
// CHECK:           device.combine([[LAST:%\w+]], {{.*}}combiner="minimum")
// CHECK:           device.combine([[LAST]], {{.*}}combiner="maximum")
// CHECK:         loop.parallel({{.*}}) ([[I:%\w+]]: i64) {
// CHECK:           [[WINNER:%\w+]] = loop.load([[LAST]],
// CHECK-NEXT:      [[WINS:%\w+]] = wg.equal([[WINNER]], [[I]])
// CHECK-NEXT:      wg.if([[WINS]])
// CHECK:             loop.store(%y,
wg.func @put(%x: tensor<100xf64>, %pieces: tensor<1000xf64>, %places: tensor<1000xi64>) {
  %y = wg.scatter(%x, %pieces, %places) : tensor<100xf64>
  wg.yield(%y)
}
