// RUN: wengert-opt %s -p differentiate | filecheck %s

// The transpose of a symmetric map is the map itself. No rule looks inside, so a square root does no harm.
// CHECK-LABEL: @symmetric
// CHECK-SAME:    %[[CT:[a-z]+]]: f64)
// CHECK:         %[[ROOT:.*]] = wg.sqrt(%a)
// CHECK-NEXT:    wg.divide(%[[CT]], %[[ROOT]])
// CHECK-NEXT:    wg.yield
wg.func @symmetric(%x: f64, %a: f64, %ct: f64) {
  %y, %map = wg.linearize(%x) : f64, !wg.linear_map (%b: f64) {
    %solved = wg.self_adjoint(%b) : f64 (%side: f64) {
      %root = wg.sqrt(%a) : f64
      %quotient = wg.divide(%side, %root) : f64
      wg.yield(%quotient)
    }
    wg.yield(%solved)
  }
  %dx = wg.pull(%map, %ct) : f64
  wg.yield(%dx)
}

// An arbitrary map counts as zero. The derivative is taken with it too, and is NaN if that changes it.
// CHECK-LABEL: @arbitrary
// CHECK:         wg.multiply(%a, %dx)
// CHECK:         nan
wg.func @arbitrary(%x: f64, %a: f64, %dx: f64) {
  %y, %dy = wg.jvp(%x, %dx) : f64, f64 (%b: f64) {
    %free = wg.self_adjoint(%b, arbitrary=true) : f64 (%side: f64) {
      %product = wg.multiply(%a, %side) : f64
      wg.yield(%product)
    }
    %sum = wg.add(%b, %free) : f64
    wg.yield(%sum)
  }
  wg.yield(%dy)
}
