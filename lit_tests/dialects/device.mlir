// The GPU dialect by example. The text that is printed parses back to itself.
// RUN: wengert-opt %s > %t.mlir
// RUN: wengert-opt %t.mlir | diff %t.mlir -
// RUN: filecheck %s --input-file %t.mlir

// A kernel takes its index, its totals and then the launch's arguments. Each block leaves one total in `%partials`.
// CHECK-LABEL: @count_and_total
// CHECK:         device.combine(%counts, %bin, %x)
// CHECK-LABEL: @histogram
// CHECK:         device.launch(%n, %blocks, %partials, %xs, %bins, %counts, callee=@count_and_total, threads=64, combiners=["accumulate"])
wg.func @count_and_total(%i: i64, %total: f64, %xs: memref<?xf64>, %bins: memref<?xi64>, %counts: memref<?xf64>) {
  %x = loop.load(%xs, %i) : f64
  %bin = loop.load(%bins, %i) : i64
  device.combine(%counts, %bin, %x)
  %next = wg.accumulate(%total, %x) : f64
  wg.yield(%next)
}
wg.func @histogram(%n: i64, %blocks: i64, %xs: memref<?xf64>, %bins: memref<?xi64>, %counts: memref<?xf64>) {
  %partials = loop.alloc(%blocks) : memref<?xf64>
  device.launch(%n, %blocks, %partials, %xs, %bins, %counts, callee=@count_and_total, threads=64, combiners=["accumulate"])
  wg.yield(%partials)
}

// A kernel hands a buffer to the host by its address.
// CHECK-LABEL: @make
// CHECK:         device.address(%made) : i64
// CHECK-LABEL: @take
// CHECK:         device.adopt(%address) : memref<?xf32>
wg.func @make(%i: i64, %n: i64, %slot: memref<?xi64>) {
  %made = loop.alloc(%n) : memref<?xf32>
  %address = device.address(%made) : i64
  loop.store(%slot, %i, %address)
  wg.yield()
}
wg.func @take(%n: i64, %zero: i64, %one: i64) {
  %slot = loop.alloc(%one) : memref<?xi64>
  device.launch(%one, %one, %n, %slot, callee=@make)
  %address = loop.load(%slot, %zero) : i64
  %taken = device.adopt(%address) : memref<?xf32>
  wg.yield(%taken)
}

// A thread's own array, in its frame.
// CHECK-LABEL: @scratch
// CHECK:         device.local(length=6) : memref<?xf64>
wg.func @scratch(%i: i64, %x: f64) {
  %own = device.local(length=6) : memref<?xf64>
  loop.store(%own, %i, %x)
  wg.yield()
}
