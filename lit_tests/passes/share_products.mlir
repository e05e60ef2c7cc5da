// RUN: wengert-opt %s -p simplify,share-products | filecheck %s

// A product whose run-time lengths are all short calls shared loops. One with an axis that can fill lanes does not.
// CHECK-LABEL: @run_time_lengths
// CHECK:         wg.dot(%a, %few, spec="ij,jk->ik", shared=true)
// CHECK:         wg.dot(%a, %many, spec="ij,jk->ik") :
wg.func @run_time_lengths(%a: tensor<2x2xf64>, %x: f64, %n: i64) {
  %four = wg.constant(value=4) : i64
  %sixty = wg.constant(value=60) : i64
  %short = wg.minimum(%n, %four) : i64
  %long = wg.minimum(%n, %sixty) : i64
  %few = wg.broadcast(%x, %short) : tensor<2x?xf64>
  %many = wg.broadcast(%x, %long) : tensor<2x?xf64>
  %0 = wg.dot(%a, %few, spec="ij,jk->ik") : tensor<2x?xf64>
  %1 = wg.dot(%a, %many, spec="ij,jk->ik") : tensor<2x?xf64>
  wg.yield(%0, %1)
}

// So do products that run once, ahead of a loop that takes nearly all the time.
// CHECK-LABEL: @preparation
// CHECK-COUNT-2: shared=true
// CHECK:         wg.for
// CHECK-NOT:     shared
wg.func @preparation(%a: tensor<4x4xf64>, %n: i64) {
  %square = wg.dot(%a, %a, spec="ij,jk->ik") : tensor<4x4xf64>
  %cube = wg.dot(%a, %square, spec="ij,jk->ik") : tensor<4x4xf64>
  %last = wg.for(%n, %a, carried=1) : tensor<4x4xf64> (%i: i64, %state: tensor<4x4xf64>) {
    %next = wg.dot(%cube, %state, spec="ij,jk->ik") : tensor<4x4xf64>
    wg.yield(%next)
  }
  wg.yield(%last)
}
