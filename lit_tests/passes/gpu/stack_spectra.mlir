// RUN: wengert-opt %s -p stack-spectra | filecheck %s

// One map makes the matrices, one call factorises them all, and the original map takes its rows from that.
// CHECK-LABEL: @stacked
// CHECK:         [[MATRICES:%\w+]] = wg.map
// CHECK-NEXT:      wg.sin
// CHECK:         wg.host_call([[MATRICES]], {{.*}}cusolver.eigh_batched{{.*}} : tensor<100x3xf64>, tensor<100xi1>
// CHECK-NOT:     wg.eigh
wg.func @stacked(%xs: tensor<100x3x3xf64>) {
  %n = wg.constant(value=100) : i64
  %three = wg.constant(value=3) : i64
  %ys = wg.map(%n, %xs) : tensor<100x3xf64> (%i: i64, %x: tensor<3x3xf64>) {
    %a = wg.sin(%x) : tensor<3x3xf64>
    %w, %failed = wg.eigh(%a, %three) : tensor<3xf64>, i1
    wg.yield(%w)
  }
  wg.yield(%ys)
}

// A matrix that may be read only after a check stays with its sample.
// CHECK-LABEL: @guarded
// CHECK:           wg.check
// CHECK:           wg.eigh
wg.func @guarded(%xs: tensor<9x3x3xf64>, %picks: tensor<100xi64>, %zero: i64) {
  %n = wg.constant(value=100) : i64
  %three = wg.constant(value=3) : i64
  %ys = wg.map(%n, %picks) : tensor<100x3xf64> (%i: i64, %pick: i64) {
    %ok = wg.less(%pick, %three) : i1
    wg.check(%ok, error="IndexError")
    %a = wg.slice(%xs, %pick, %zero, %zero, steps=[none, 1, 1]) : tensor<3x3xf64>
    %w, %failed = wg.eigh(%a, %three) : tensor<3xf64>, i1
    wg.yield(%w)
  }
  wg.yield(%ys)
}
