// RUN: wengert-opt %s -p dependence | filecheck %s

// Floats become masks, and arithmetic becomes OR. Another float, or a derivative of zero, brings no bits.
// CHECK-LABEL: @arithmetic(%x: tensor<8xui64>, %w: tensor<7xui64>)
// CHECK:         %left = wg.slice(%x, %c0, steps=[1]) : tensor<7xui64>
// CHECK-NEXT:    %right = wg.slice(%x, %c1, steps=[1]) : tensor<7xui64>
// CHECK-NEXT:    %sum = wg.bitwise_or(%left, %right) : tensor<7xui64>
// CHECK-NEXT:    wg.yield(%sum)
wg.func @arithmetic(%x: tensor<8xf64>, %w: tensor<7xf64>) {
  %c0 = wg.constant(value=0) : i64
  %c1 = wg.constant(value=1) : i64
  %left = wg.slice(%x, %c0, steps=[1]) : tensor<7xf64>
  %right = wg.slice(%x, %c1, steps=[1]) : tensor<7xf64>
  %scaled = wg.multiply(%left, %w) : tensor<7xf64>
  %sum = wg.add(%scaled, %right) : tensor<7xf64>
  %largest = wg.reduce(%x, combiner="maximum", axes=[0]) : f64
  %step = wg.floor(%largest) : f64
  %y = wg.add(%sum, %step) : tensor<7xf64>
  wg.yield(%y)
}

// An integer argument is followed. An index that comes from a float may be any place.
// CHECK-LABEL: @indices
// CHECK-NEXT:    %exact = wg.slice(%x, %i) : ui64
// CHECK-NEXT:    %any = wg.reduce(%x, combiner="bitwise_or", axes=[0]) : ui64
// CHECK-NEXT:    wg.yield(%exact, %any)
wg.func @indices(%x: tensor<8xf64>, %i: i64, %t: f64) {
  %exact = wg.slice(%x, %i) : f64
  %j = wg.convert(%t) : i64
  %any = wg.slice(%x, %j) : f64
  wg.yield(%exact, %any)
}

// A branch on a float takes both arms. The array goes through one and then the other, and their writes add to it.
// CHECK-LABEL: @both_arms
// CHECK-NOT:     wg.if
// CHECK:         %[[OLD:.*]] = wg.slice(%x, %c1) : ui64
// CHECK-NEXT:    %[[MORE:.*]] = wg.bitwise_or(%[[OLD]], %first) : ui64
// CHECK-NEXT:    %a = wg.update(%x, %[[MORE]], %c1)
// CHECK:         %b = wg.update(%a, %{{.*}}, %c2)
// CHECK-NEXT:    wg.yield(%b)
wg.func @both_arms(%x: tensor<8xf64>, %t: f64) {
  %c0 = wg.constant(value=0) : i64
  %c1 = wg.constant(value=1) : i64
  %c2 = wg.constant(value=2) : i64
  %first = wg.slice(%x, %c0) : f64
  %holds = wg.less(%first, %t) : i1
  %y = wg.if(%holds) : tensor<8xf64> {
    %a = wg.update(%x, %first, %c1) : tensor<8xf64>
    wg.yield(%a)
  } {
    %b = wg.update(%x, %first, %c2) : tensor<8xf64>
    wg.yield(%b)
  }
  wg.yield(%y)
}

// A check that the function may never reach does not raise. It guards the rest of its arm, as does the read's
// own requirement that the index is in range.
// CHECK-LABEL: @speculated_check
// CHECK-NOT:     wg.check
// CHECK:         %[[BELOW:.*]] = wg.less(%i, %c8) : i1
// CHECK-NEXT:    %[[IN_RANGE:.*]] = wg.bitwise_and(%{{.*}}, %[[BELOW]])
// CHECK-NEXT:    %[[ALIVE:.*]] = wg.bitwise_and(%inside, %[[IN_RANGE]])
// CHECK-NEXT:    wg.if(%[[ALIVE]]) : ui64 {
// CHECK-NEXT:      wg.slice(%x, %i) : ui64
wg.func @speculated_check(%x: tensor<8xf64>, %i: i64, %inside: i1, %t: f64) {
  %zero = wg.constant(value=0.0) : f64
  %holds = wg.less(%zero, %t) : i1
  %y = wg.if(%holds) : f64 {
    wg.check(%inside, error="IndexError")
    %element = wg.slice(%x, %i) : f64
    wg.yield(%element)
  } {
    wg.yield(%zero)
  }
  wg.yield(%y)
}

// A loop that a float ends runs until its masks stop growing.
// CHECK-LABEL: @fixed_point
// CHECK:         wg.while
// CHECK:           wg.transpose(%[[MASK:[^,]*]], order=[1, 0])
// CHECK-NEXT:      %[[GROWN:.*]] = wg.bitwise_or(%[[MASK]], %turned)
// CHECK-NEXT:      wg.not_equal(%[[MASK]], %[[GROWN]])
wg.func @fixed_point(%x: tensor<4x4xf64>, %t: f64) {
  %count = wg.convert(%t) : i64
  %y = wg.for(%count, %x, carried=1) : tensor<4x4xf64> (%i: i64, %m: tensor<4x4xf64>) {
    %turned = wg.transpose(%m, order=[1, 0]) : tensor<4x4xf64>
    wg.yield(%turned)
  }
  wg.yield(%y)
}

// An op with no rule makes all its results depend on all its operands.
// CHECK-LABEL: @no_rule
// CHECK-NEXT:    %[[ALL:.*]] = wg.reduce(%x, combiner="bitwise_or", axes=[0]) : ui64
// CHECK-NEXT:    %y = wg.broadcast(%[[ALL]]) : tensor<3xui64>
wg.func @no_rule(%x: tensor<8xf64>) {
  %y = wg.host_call(%x, function="solve", pure=true) : tensor<3xf64>
  wg.yield(%y)
}
