// RUN: wengert-opt %s -p trap-nans | filecheck %s

// An operation of the user's may give a NaN only if it was given one.
// CHECK-LABEL: @root
// CHECK:         [[Y:%\w+]] = wg.sqrt(%x)
// CHECK-DAG:     wg.not_equal([[Y]], [[Y]])
// CHECK-DAG:     wg.not_equal(%x, %x)
// CHECK:         wg.check({{.*}}FloatingPointError
wg.func @root(%x: f64) {
  %y = wg.sqrt(%x) : f64 loc("f"("user.py":2:5))
  wg.yield(%y)
}

// The ops of one operation share a location, and a NaN that stays among them is not looked at.
// CHECK-LABEL: @masked
// CHECK:         wg.divide
// CHECK-NOT:     wg.check
// CHECK:         wg.where
// CHECK:         wg.check
// CHECK-NOT:     wg.check
wg.func @masked(%x: f64, %is_zero: i1) {
  %ratio = wg.divide(%x, %x) : f64 loc("f"("user.py":2:5))
  %y = wg.where(%is_zero, %x, %ratio) : f64 loc("f"("user.py":2:5))
  wg.yield(%y)
}
