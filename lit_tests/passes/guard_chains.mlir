// RUN: wengert-opt %s -p guard-chains | filecheck %s

// A run of chain-rule products is done with plain ones. Only if it ends in NaN is it done again, guarded,
// in a function that keeps that code out of the way.
// CHECK-COUNT-4: wg.chain
// CHECK-LABEL: @run
// CHECK-NOT:     wg.chain
// CHECK:         [[FAST:%\w+]] = wg.fusible_multiply({{%\w+}}, %d)
// CHECK-NEXT:    [[HAS_NAN:%\w+]] = wg.not_equal([[FAST]], [[FAST]])
// CHECK-NEXT:    wg.if([[HAS_NAN]], rare=true) : f64 {
// CHECK-NEXT:      wg.call(%t, %a, %b, %c, %d,
// CHECK:         } {
// CHECK-NEXT:      wg.yield([[FAST]])
wg.func @run(%t: f64, %a: f64, %b: f64, %c: f64, %d: f64) {
  %0 = wg.chain(%t, %a) : f64
  %1 = wg.chain(%0, %b) : f64
  %2 = wg.chain(%1, %c) : f64
  %3 = wg.chain(%2, %d) : f64
  wg.yield(%3)
}

// For one product the guard is cheaper than the branch.
// CHECK-LABEL: @single
// CHECK-NEXT:    wg.chain(%t, %a)
// CHECK-NEXT:    wg.yield
wg.func @single(%t: f64, %a: f64) {
  %0 = wg.chain(%t, %a) : f64
  wg.yield(%0)
}

// A comparison would swallow the NaN, so the run ends before it.
// CHECK-LABEL: @swallowed
// CHECK:         [[GUARDED:%\w+]] = wg.if({{.*}}, rare=true)
// CHECK:         wg.less([[GUARDED]], %t)
wg.func @swallowed(%t: f64, %a: f64, %b: f64, %c: f64, %d: f64) {
  %0 = wg.chain(%t, %a) : f64
  %1 = wg.chain(%0, %b) : f64
  %2 = wg.chain(%1, %c) : f64
  %3 = wg.chain(%2, %d) : f64
  %smaller = wg.less(%3, %t) : i1
  wg.yield(%smaller)
}
