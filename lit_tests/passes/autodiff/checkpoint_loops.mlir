// RUN: wengert-opt %s -p checkpoint-loops | filecheck %s

// Each of these steps would put 8 MB on the tape. So an outer loop takes them in blocks, of which only the first state is kept.
// CHECK-LABEL: @long
// CHECK:       wg.while
// CHECK:         wg.checkpoint
// CHECK:           wg.for
// CHECK:             wg.sin
wg.func @long(%u: tensor<1000000xf64>) {
  %y, %map = wg.linearize(%u) : tensor<1000000xf64>, !wg.linear_map (%start: tensor<1000000xf64>) {
    %steps = wg.constant(value=1000) : i64
    %end = wg.for(%steps, %start, carried=1) : tensor<1000000xf64> (%i: i64, %state: tensor<1000000xf64>) {
      %next = wg.sin(%state) : tensor<1000000xf64>
      wg.yield(%next)
    }
    wg.yield(%end)
  }
  wg.yield(%y)
}

// Steps of unknown number run as they are until the budget is spent. The blocks are compiled only if a call needs them.
// CHECK-LABEL: @unknown
// CHECK:       wg.for
// CHECK:       wg.deferred
// CHECK:       wg.checkpoint
wg.func @unknown(%u: tensor<1000000xf64>, %steps: i64) {
  %y, %map = wg.linearize(%u) : tensor<1000000xf64>, !wg.linear_map (%start: tensor<1000000xf64>) {
    %end = wg.for(%steps, %start, carried=1) : tensor<1000000xf64> (%i: i64, %state: tensor<1000000xf64>) {
      %next = wg.sin(%state) : tensor<1000000xf64>
      wg.yield(%next)
    }
    wg.yield(%end)
  }
  wg.yield(%y)
}
