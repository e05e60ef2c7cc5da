// RUN: wengert-opt %s -p forward-mode | filecheck %s

// Each op is followed by its tangent: the incoming tangent times the derivative.
// CHECK-LABEL: @sine
// CHECK-DAG:     [[Y:%\w+]] = wg.sin(%x)
// CHECK-DAG:     [[DERIVATIVE:%\w+]] = wg.cos(%x)
// CHECK:         [[DY:%\w+]] = wg.chain(%dx, [[DERIVATIVE]])
// CHECK-NEXT:    wg.yield([[Y]], [[DY]])
wg.func @sine(%x: f64, %dx: f64) {
  %y, %dy = wg.jvp(%x, %dx) : f64, f64 (%v: f64) {
    %s = wg.sin(%v) : f64
    wg.yield(%s)
  }
  wg.yield(%y, %dy)
}

// What the region captures is a constant. Its zero tangent is symbolic, so the product rule has one term.
// CHECK-LABEL: @symbolic_zero
// CHECK-NEXT:    [[W:%\w+]] = wg.exp(%w)
// CHECK-NEXT:    [[DY:%\w+]] = wg.chain(%dx, [[W]])
// CHECK-NEXT:    wg.yield([[DY]])
wg.func @symbolic_zero(%x: f64, %dx: f64, %w: f64) {
  %y, %dy = wg.jvp(%x, %dx) : f64, f64 (%v: f64) {
    %e = wg.exp(%w) : f64
    %p = wg.multiply(%v, %e) : f64
    wg.yield(%p)
  }
  wg.yield(%dy)
}

// A branch gives its tangent beside its value, so the side not taken contributes nothing.
// CHECK-LABEL: @branch
// CHECK:         wg.if(%c) : f64, f64 {
// CHECK:           wg.sqrt(%x)
// CHECK:           wg.chain
// CHECK:         } {
// CHECK-NEXT:      wg.yield(%x, %dx)
wg.func @branch(%c: i1, %x: f64, %dx: f64) {
  %y, %dy = wg.jvp(%x, %dx) : f64, f64 (%v: f64) {
    %r = wg.if(%c) : f64 {
      %root = wg.sqrt(%v) : f64
      wg.yield(%root)
    } {
      wg.yield(%v)
    }
    wg.yield(%r)
  }
  wg.yield(%y, %dy)
}

// A carry that starts as a constant gets a tangent, because the body makes it depend on x. Nothing is stored.
// CHECK-LABEL: @loop
// CHECK:         wg.for({{.*}}, carried=2) : f64, f64 (
// CHECK-NOT:     wg.for
wg.func @loop(%n: i64, %x: f64, %dx: f64) {
  %one = wg.constant(value=1.0) : f64
  %y, %dy = wg.jvp(%x, %dx) : f64, f64 (%v: f64) {
    %power = wg.for(%n, %one, carried=1) : f64 (%i: i64, %p: f64) {
      %next = wg.multiply(%p, %v) : f64
      wg.yield(%next)
    }
    wg.yield(%power)
  }
  wg.yield(%y, %dy)
}

// A function is differentiated once, however often it is called.
// CHECK-LABEL: wg.func @wave
// CHECK:         wg.cos
// CHECK-NOT:     wg.cos
// CHECK-LABEL: @calls
// CHECK-NEXT:    wg.call(%x, %dx, callee=[[WAVE:@\w+]]) : f64, f64
// CHECK-NEXT:    wg.call({{.*}}, callee=[[WAVE]]) : f64, f64
wg.func @wave(%t: f64) {
  %s = wg.sin(%t) : f64
  wg.yield(%s)
}
wg.func @calls(%x: f64, %dx: f64) {
  %y, %dy = wg.jvp(%x, %dx) : f64, f64 (%v: f64) {
    %once = wg.call(%v, callee=@wave) : f64
    %twice = wg.call(%once, callee=@wave) : f64
    wg.yield(%twice)
  }
  wg.yield(%y, %dy)
}
