// RUN: wengert-opt %s -p simplify,share-twin-nests | filecheck %s

// The first two loops differ only in what they capture. Their function is told the bound of its count.
// CHECK-LABEL: @nest
// CHECK:         wg.minimum({{.*}}, %c50)
// CHECK:         loop.parallel
// CHECK-LABEL: @duplicates
// CHECK:         wg.call(%count, %xs, %ys, callee=@nest)
// CHECK-NEXT:    wg.call(%count, %ys, %xs, callee=@nest)
// The third has one buffer where they have two, and the fourth has another constant.
// CHECK-COUNT-2: loop.parallel
wg.func @duplicates(%n: i64, %xs: memref<?xf64>, %ys: memref<?xf64>) {
  %fifty = wg.constant(value=50) : i64
  %count = wg.minimum(%n, %fifty) : i64
  %two = wg.constant(value=2.0) : f64
  %three = wg.constant(value=3.0) : f64
  loop.parallel(%count) (%i: i64) {
    %x = loop.load(%xs, %i) : f64
    %y = wg.add(%x, %two) : f64
    loop.store(%ys, %i, %y)
    wg.yield()
  }
  loop.parallel(%count) (%i: i64) {
    %x = loop.load(%ys, %i) : f64
    %y = wg.add(%x, %two) : f64
    loop.store(%xs, %i, %y)
    wg.yield()
  }
  loop.parallel(%count) (%i: i64) {
    %x = loop.load(%xs, %i) : f64
    %y = wg.add(%x, %two) : f64
    loop.store(%xs, %i, %y)
    wg.yield()
  }
  loop.parallel(%count) (%i: i64) {
    %x = loop.load(%xs, %i) : f64
    %y = wg.add(%x, %three) : f64
    loop.store(%ys, %i, %y)
    wg.yield()
  }
  wg.yield()
}
