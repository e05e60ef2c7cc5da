// RUN: wengert-opt %s -p linearize | filecheck %s

// All that is known before the tangent is computed first. What is left in `wg.linear` is linear in its argument,
// and the values that it captures are the residuals.
// CHECK-LABEL: @sine
// CHECK-DAG:     wg.sin(%x)
// CHECK-DAG:     [[DERIVATIVE:%\w+]] = wg.cos(%x)
// CHECK:         wg.linear() : !wg.linear_map ([[DX:%\w+]]: f64) {
// CHECK-NEXT:      [[DY:%\w+]] = wg.chain([[DX]], [[DERIVATIVE]])
// CHECK-NEXT:      wg.yield([[DY]])
wg.func @sine(%x: f64) {
  %y, %map = wg.linearize(%x) : f64, !wg.linear_map (%v: f64) {
    %s = wg.sin(%v) : f64
    wg.yield(%s)
  }
  wg.yield(%y, %map)
}

// Each push copies the linear part alone.
// CHECK-LABEL: @push
// CHECK-NEXT:    [[Y:%\w+]] = wg.exp(%x)
// CHECK-NEXT:    wg.chain(%a, [[Y]])
// CHECK-NEXT:    wg.chain(%b, [[Y]])
// CHECK-NEXT:    wg.yield
wg.func @push(%x: f64, %a: f64, %b: f64) {
  %y, %map = wg.linearize(%x) : f64, !wg.linear_map (%v: f64) {
    %e = wg.exp(%v) : f64
    wg.yield(%e)
  }
  %along_a = wg.push(%map, %a) : f64
  %along_b = wg.push(%map, %b) : f64
  wg.yield(%along_a, %along_b)
}

// A branch becomes two on one condition. The effect stays in the first, so it is never replayed.
// CHECK-LABEL: @branch
// CHECK:         wg.if(%c)
// CHECK:           wg.host_call
// CHECK:         wg.linear()
// CHECK:           wg.if(%c)
// CHECK-NOT:         wg.host_call
// CHECK:             wg.chain
// CHECK-NOT:         wg.host_call
wg.func @branch(%c: i1, %x: f64) {
  %y, %map = wg.linearize(%x) : f64, !wg.linear_map (%v: f64) {
    %r = wg.if(%c) : f64 {
      wg.host_call(%v, function="print")
      %e = wg.exp(%v) : f64
      wg.yield(%e)
    } {
      wg.yield(%v)
    }
    wg.yield(%r)
  }
  wg.yield(%y, %map)
}

// `y[i] = sin(y[i])` overwrites what it read. Each iteration saves one element, and never a copy of the array.
// CHECK-LABEL: @element_residuals
// CHECK:         {{%\w+}}, [[TAPE:%\w+]] = wg.for({{.*}}) : tensor<1000xf64>, tensor<?xf64> (
// CHECK:         wg.linear()
// CHECK:           wg.for(%n, {{%\w+}}, [[TAPE]], carried=1)
wg.func @element_residuals(%n: i64, %x: tensor<1000xf64>) {
  %y, %map = wg.linearize(%x) : tensor<1000xf64>, !wg.linear_map (%v: tensor<1000xf64>) {
    %r = wg.for(%n, %v, carried=1) : tensor<1000xf64> (%i: i64, %array: tensor<1000xf64>) {
      %old = wg.slice(%array, %i) : f64
      %new = wg.sin(%old) : f64
      %next = wg.update(%array, %new, %i) : tensor<1000xf64>
      wg.yield(%next)
    }
    wg.yield(%r)
  }
  wg.yield(%y, %map)
}

// The derivatives need both `s` and `s * s`. One tape of `s` is enough, since the product is cheap to compute again.
// CHECK-LABEL: @recomputation
// CHECK:         wg.for(%n, %x, carried=1) : f64, tensor<?xf64> (
// CHECK:         wg.linear()
// CHECK:           wg.for({{.*}}, [[S:%\w+]]: f64) {
// CHECK:             wg.multiply([[S]], [[S]])
wg.func @recomputation(%n: i64, %x: f64) {
  %y, %map = wg.linearize(%x) : f64, !wg.linear_map (%v: f64) {
    %r = wg.for(%n, %v, carried=1) : f64 (%i: i64, %s: f64) {
      %square = wg.multiply(%s, %s) : f64
      %cube = wg.multiply(%square, %s) : f64
      wg.yield(%cube)
    }
    wg.yield(%r)
  }
  wg.yield(%y, %map)
}

// A `while` needs no bound. It appends to a tape that starts empty, and its linear part is a counted loop.
// CHECK-LABEL: @while_tape
// CHECK:         [[EMPTY:%\w+]] = wg.empty
// CHECK:         wg.while({{.*}}[[EMPTY]]
// CHECK:           wg.concatenate
// CHECK:         wg.linear()
// CHECK-NOT:       wg.while
// CHECK:           wg.for
wg.func @while_tape(%x: f64, %limit: f64) {
  %unbounded = wg.constant(value=4611686018427387904) : i64
  %y, %map = wg.linearize(%x) : f64, !wg.linear_map (%v: f64) {
    %enters = wg.less(%v, %limit) : i1
    %stopped, %r = wg.while(%unbounded, %enters, %v, carried=2) : i1, f64 (%i: i64, %running: i1, %s: f64) {
      %next = wg.exp(%s) : f64
      %continues = wg.less(%next, %limit) : i1
      wg.yield(%continues, %next)
    }
    wg.yield(%r)
  }
  wg.yield(%y, %map)
}

// A function becomes two as well: one that also gives a residual, and a linear one that takes it.
// CHECK-LABEL: @calls
// CHECK-NEXT:    {{%\w+}}, [[RESIDUAL:%\w+]] = wg.call(%x, callee={{.*}}) : f64, f64
// CHECK-NEXT:    wg.linear()
// CHECK-NEXT:      wg.call({{.*}}[[RESIDUAL]]
wg.func @wave(%t: f64) {
  %s = wg.sin(%t) : f64
  wg.yield(%s)
}
wg.func @calls(%x: f64) {
  %y, %map = wg.linearize(%x) : f64, !wg.linear_map (%v: f64) {
    %r = wg.call(%v, callee=@wave) : f64
    wg.yield(%r)
  }
  wg.yield(%y, %map)
}
