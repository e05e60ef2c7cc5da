// RUN: wengert-opt %s -p gpu-fuse,gpu-bufferize,outline-kernels | filecheck %s

// Four launches: each block's total, their sum, one thread for the scalar work, and the division. The host never loads.
// CHECK-LABEL: @normalise(
// CHECK:         device.launch(%c1000, %c16, [[PARTIALS:%\w+]], %x, {{.*}}combiners=["accumulate"])
// CHECK-NOT:     loop.load
// CHECK:         device.launch(%c16, %c1, [[SUM:%\w+]], [[PARTIALS]], {{.*}}combiners=["accumulate"])
// CHECK-NOT:     loop.load
// CHECK:         device.launch(%c1, %c1, [[SUM]], [[SCALE:%\w+]], callee
// CHECK-NEXT:    device.launch(%c1000, %c16, %x, [[SCALE]], %y, callee
// CHECK-NEXT:    wg.yield(%y)
wg.func @normalise(%x: tensor<1000xf64>) {
  %sum = wg.reduce(%x, axes=[0]) : f64
  %scale = wg.exp(%sum) : f64
  %y = wg.divide(%x, %scale) : tensor<1000xf64>
  wg.yield(%y)
}

// A warp takes each row, so that neighbouring threads read neighbouring elements.
// CHECK-LABEL: @row_sums(
// CHECK:         device.launch(%c500, %c250, {{.*}}threads=64, team=32)
wg.func @row_sums(%a: tensor<500x100xf64>) {
  %sums = wg.reduce(%a, axes=[1]) : tensor<500xf64>
  wg.yield(%sums)
}

// A loop around launches stays on the host, which loads its condition and nothing else.
// CHECK-LABEL: @shrink(
// CHECK:         wg.while
// CHECK-NOT:       loop.load
// CHECK:           device.launch(%c1000,
// CHECK:           [[MORE:%\w+]] = loop.load({{.*}}) : i1
// CHECK-NEXT:      wg.yield([[MORE]], %next)
wg.func @shrink(%x: tensor<1000xf64>, %limit: i64, %half: f64) {
  %true = wg.constant(value=true) : i1
  %_, %y = wg.while(%limit, %true, %x, carried=2) : i1, tensor<1000xf64> (%i: i64, %go: i1, %v: tensor<1000xf64>) {
    %next = wg.multiply(%v, %half) : tensor<1000xf64>
    %sum = wg.reduce(%next, axes=[0]) : f64
    %more = wg.less(%half, %sum) : i1
    wg.yield(%more, %next)
  }
  wg.yield(%y)
}

// A loop nest is one grid.
// CHECK-LABEL: @transposed(
// CHECK:         [[COUNT:%\w+]] = wg.constant(value=50000)
// CHECK:         device.launch([[COUNT]],
// CHECK-NEXT:    wg.yield
wg.func @transposed(%a: tensor<500x100xf64>) {
  %t = wg.transpose(%a, order=[1, 0]) : tensor<100x500xf64>
  %y = wg.negative(%t) : tensor<100x500xf64>
  wg.yield(%y)
}
