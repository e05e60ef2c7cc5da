// RUN: wengert-opt %s -p differentiate | filecheck %s

// A tentative region is evaluated where nobody asked for it. A check that fails there gives NaN, and raises nothing.
// CHECK-NOT: wg.check
// CHECK:     wg.sqrt
// CHECK:     wg.where
// CHECK-NOT: wg.check
wg.func @beside(%x: f64, %is_inside: i1) {
  %y = wg.frozen(by_conventions=true, is_tentative=true) : f64 {
    wg.check(%is_inside, error="ValueError")
    %root = wg.sqrt(%x) : f64
    wg.yield(%root)
  }
  wg.yield(%y)
}
