// RUN: wengert-opt %s -p gpu-fuse | filecheck %s

// A running total takes three loops: each chunk's total, where each chunk starts, and each chunk again from there.
// CHECK-LABEL: @running_sum
// CHECK:         wg.map({{.*}}) : tensor<100xf64>
// CHECK:           wg.for(
// CHECK:         wg.for({{.*}}%start
// CHECK:         wg.map({{.*}}) : tensor<100x128xf64>
// CHECK:           wg.for(
wg.func @running_sum(%start: f64, %xs: tensor<12800xf64>) {
  %n = wg.constant(value=12800) : i64
  %last, %sums = wg.for(%n, %start, %xs, carried=1) : f64, tensor<12800xf64> (%i: i64, %sum: f64, %x: f64) {
    %next = wg.add(%sum, %x) : f64
    wg.yield(%next, %next)
  }
  wg.yield(%sums)
}

// Any other recurrence stays in order.
// CHECK-LABEL: @recurrence
// CHECK-NOT:     wg.map
// CHECK:         wg.yield(%last)
wg.func @recurrence(%start: f64, %xs: tensor<12800xf64>) {
  %n = wg.constant(value=12800) : i64
  %last = wg.for(%n, %start, %xs, carried=1) : f64 (%i: i64, %sum: f64, %x: f64) {
    %bent = wg.sin(%sum) : f64
    %next = wg.add(%bent, %x) : f64
    wg.yield(%next)
  }
  wg.yield(%last)
}
