// RUN: wengert-opt %s -p lower-math | filecheck %s

// A fusible product whose only use is to be accumulated is fused with that.
// CHECK-LABEL: @fused
// CHECK-NEXT:    [[Y:%\w+]] = loop.fma(%a, %b, %c)
// CHECK-NEXT:    wg.yield([[Y]])
wg.func @fused(%a: f64, %b: f64, %c: f64) {
  %product = wg.fusible_multiply(%a, %b) : f64
  %y = wg.accumulate(%product, %c) : f64
  wg.yield(%y)
}

// The user's own product is rounded, even in a reduction. So is whatever the user adds to.
// CHECK-LABEL: @as_written
// CHECK-NOT:     loop.fma
// CHECK:         wg.yield
wg.func @as_written(%a: f64, %b: f64, %c: f64) {
  %own = wg.multiply(%a, %b) : f64
  %total = wg.accumulate(%own, %c) : f64
  %fusible = wg.fusible_multiply(%a, %c) : f64
  %y = wg.add(%fusible, %total) : f64
  wg.yield(%y)
}

// So is a product with another use, so that both uses see the same rounding.
// CHECK-LABEL: @shared_product
// CHECK-NEXT:    wg.multiply
// CHECK-NEXT:    wg.accumulate
wg.func @shared_product(%a: f64, %b: f64, %c: f64) {
  %product = wg.fusible_multiply(%a, %b) : f64
  %y = wg.accumulate(%product, %c) : f64
  wg.yield(%product, %y)
}

// A remainder is one fused multiply-add. The C library takes the rare cases where that is not exact.
// CHECK-LABEL: @remainder
// CHECK:         wg.if({{.*}}, rare=true)
// CHECK-NEXT:      loop.libm(%a, %b, function="fmod")
wg.func @remainder(%a: f64, %b: f64) {
  %y = wg.fmod(%a, %b) : f64
  wg.yield(%y)
}

// The chain rule's product is zero if either factor is.
// CHECK-LABEL: @chain
// CHECK-DAG:     wg.equal(%a,
// CHECK-DAG:     wg.equal(%b,
// CHECK-DAG:     wg.multiply(%a, %b)
// CHECK:         wg.where
wg.func @chain(%a: f64, %b: f64) {
  %y = wg.chain(%a, %b) : f64
  wg.yield(%y)
}

// An elementary function becomes a polynomial on whole vectors. Only huge arguments take a slower path.
// CHECK-LABEL: @sine
// CHECK-NOT:     wg.sin
// CHECK:         wg.if({{.*}}, rare=true)
// CHECK:         loop.fma({{.*}}) : vector<4xf64>
// CHECK-NOT:     wg.sin
wg.func @sine(%x: vector<4xf64>) {
  %y = wg.sin(%x) : vector<4xf64>
  wg.yield(%y)
}

// A small whole power is a few products.
// CHECK-LABEL: @cube
// CHECK-NOT:     {{wg.power|loop.libm}}
// CHECK:         wg.multiply
// CHECK-NOT:     {{wg.power|loop.libm}}
wg.func @cube(%x: f64) {
  %three = wg.constant(value=3.0) : f64
  %y = wg.power(%x, %three) : f64
  wg.yield(%y)
}

// An integer power is a loop that squares.
// CHECK-LABEL: @integer_power
// CHECK:         wg.for
// CHECK:           wg.multiply([[FACTOR:%\w+]], [[FACTOR]])
wg.func @integer_power(%base: i64, %exponent: i64) {
  %y = wg.power(%base, %exponent) : i64
  wg.yield(%y)
}

// A special function calls no library. The gamma functions widen float32.
// CHECK-LABEL: @log_gamma
// CHECK:         wg.convert(%x) : vector<8xf64>
// CHECK-NOT:     {{wg.gammaln|loop.libm}}
// CHECK:         wg.convert({{.*}}) : vector<8xf32>
wg.func @log_gamma(%x: vector<8xf32>) {
  %y = wg.gammaln(%x) : vector<8xf32>
  wg.yield(%y)
}

// A bounds check is one unsigned comparison, if its bounds are known to be in order.
// CHECK-LABEL: @range_tests
// CHECK:         wg.subtract({{.*}}) : ui64
// CHECK:         %inside = wg.less(
// CHECK:         %unknown = wg.bitwise_and(
wg.func @range_tests(%i: i64, %n: i64) {
  %low = wg.constant(value=-9) : i64
  %high = wg.constant(value=9) : i64
  %above = wg.less_equal(%low, %i) : i1
  %below = wg.less(%i, %high) : i1
  %inside = wg.bitwise_and(%above, %below) : i1
  %short = wg.less(%i, %n) : i1
  %unknown = wg.bitwise_and(%above, %short) : i1
  wg.yield(%inside, %unknown)
}
