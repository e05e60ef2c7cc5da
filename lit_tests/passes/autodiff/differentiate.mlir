// RUN: wengert-opt %s -p differentiate | filecheck %s

// Reverse mode is linearization and then transposition. The gradient of sum(sin(x)) keeps nothing of the primal.
// CHECK-LABEL: @gradient
// CHECK-NEXT:    [[DERIVATIVE:%\w+]] = wg.cos(%x)
// CHECK-NEXT:    wg.yield([[DERIVATIVE]])
wg.func @gradient(%x: tensor<100xf64>) {
  %one = wg.constant(value=1.0) : f64
  %y, %map = wg.linearize(%x) : f64, !wg.linear_map (%v: tensor<100xf64>) {
    %s = wg.sin(%v) : tensor<100xf64>
    %sum = wg.reduce(%s, axes=[0]) : f64
    wg.yield(%sum)
  }
  %gradient = wg.pull(%map, %one) : tensor<100xf64>
  wg.yield(%gradient)
}

// Transforms expand innermost first. Forward over reverse gives the second derivative of sin, which is -sin.
// CHECK-LABEL: @forward_over_reverse
// CHECK-NEXT:    [[S:%\w+]] = wg.sin(%x)
// CHECK-NEXT:    [[SECOND:%\w+]] = wg.negative([[S]])
// CHECK-NEXT:    wg.yield([[SECOND]])
wg.func @forward_over_reverse(%x: f64) {
  %one = wg.constant(value=1.0) : f64
  %first, %second = wg.jvp(%x, %one) : f64, f64 (%u: f64) {
    %y, %map = wg.linearize(%u) : f64, !wg.linear_map (%v: f64) {
      %s = wg.sin(%v) : f64
      wg.yield(%s)
    }
    %derivative = wg.pull(%map, %one) : f64
    wg.yield(%derivative)
  }
  wg.yield(%second)
}

// Nested tangents never mix: d/du (u * d/dv (u + v)) is 1. Confusing the two would give 2.
// CHECK-LABEL: @perturbation_confusion
// CHECK-NEXT:    [[ONE:%\w+]] = wg.constant(value=1.0)
// CHECK-NEXT:    wg.yield([[ONE]])
wg.func @perturbation_confusion(%x: f64) {
  %one = wg.constant(value=1.0) : f64
  %y, %dy = wg.jvp(%x, %one) : f64, f64 (%u: f64) {
    %sum, %inner = wg.jvp(%u, %one) : f64, f64 (%v: f64) {
      %s = wg.add(%u, %v) : f64
      wg.yield(%s)
    }
    %p = wg.multiply(%u, %inner) : f64
    wg.yield(%p)
  }
  wg.yield(%dy)
}

// A tape is an ordinary tensor, so reverse mode applies to its own output. Two sweeps become four.
// CHECK-LABEL: @reverse_over_reverse
// CHECK:         wg.for
// CHECK:         wg.for({{.*}}reverse=true
// CHECK:         wg.for
// CHECK:         wg.for({{.*}}reverse=true
// CHECK-NOT:     wg.{{for|linear|pull}}
wg.func @reverse_over_reverse(%n: i64, %x: f64) {
  %one = wg.constant(value=1.0) : f64
  %first, %outer = wg.linearize(%x) : f64, !wg.linear_map (%u: f64) {
    %y, %inner = wg.linearize(%u) : f64, !wg.linear_map (%v: f64) {
      %last = wg.for(%n, %v, carried=1) : f64 (%i: i64, %s: f64) {
        %next = wg.sin(%s) : f64
        wg.yield(%next)
      }
      wg.yield(%last)
    }
    %derivative = wg.pull(%inner, %one) : f64
    wg.yield(%derivative)
  }
  %second = wg.pull(%outer, %one) : f64
  wg.yield(%second)
}

// A custom rule is used in place of the region's own derivative.
// CHECK-LABEL: @custom_rule
// CHECK-NEXT:    wg.yield(%dx)
wg.func @custom_rule(%x: f64, %dx: f64) {
  %y, %dy = wg.jvp(%x, %dx) : f64, f64 (%v: f64) {
    %rounded = wg.custom(%v) : f64 (%u: f64) {
      %r = wg.rint(%u) : f64
      wg.yield(%r)
    } (%primal: f64, %tangent: f64) {
      %r = wg.rint(%primal) : f64
      wg.yield(%r, %tangent)
    }
    wg.yield(%rounded)
  }
  wg.yield(%dy)
}

// Under a checkpoint the first sweep keeps no tape. The loop runs again, with one, when the cotangent arrives.
// CHECK-LABEL: @checkpoint
// CHECK:         wg.for(%n, %x, carried=1) : f64 (
// CHECK:         wg.for({{.*}}) : f64, tensor<?xf64> (
// CHECK:         wg.for({{.*}}reverse=true
wg.func @checkpoint(%n: i64, %x: f64, %ct: f64) {
  %y, %map = wg.linearize(%x) : f64, !wg.linear_map (%v: f64) {
    %r = wg.checkpoint() : f64 {
      %last = wg.for(%n, %v, carried=1) : f64 (%i: i64, %s: f64) {
        %next = wg.sin(%s) : f64
        wg.yield(%next)
      }
      wg.yield(%last)
    }
    wg.yield(%r)
  }
  %pulled = wg.pull(%map, %ct) : f64
  wg.yield(%y, %pulled)
}

// Nothing inside a frozen region is differentiated: here the derivative is the frozen factor alone.
// CHECK-LABEL: @frozen
// CHECK:         %[[FACTOR:.*]] = wg.sin(%x)
// CHECK-NOT:     wg.cos
// CHECK:         wg.chain(%dx, %[[FACTOR]])
wg.func @frozen(%x: f64, %dx: f64) {
  %y, %dy = wg.jvp(%x, %dx) : f64, f64 (%u: f64) {
    %factor = wg.frozen() : f64 {
      %sine = wg.sin(%u) : f64
      wg.yield(%sine)
    }
    %product = wg.multiply(%u, %factor) : f64
    wg.yield(%product)
  }
  wg.yield(%dy)
}
