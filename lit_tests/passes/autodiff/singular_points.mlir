// RUN: wengert-opt %s -p 'differentiate{singular_points="watch"}' | filecheck %s --check-prefix WATCH
// RUN: wengert-opt %s -p 'differentiate{singular_points="triage"}' | filecheck %s --check-prefix TRIAGE
// RUN: wengert-opt %s -p 'differentiate{singular_points="resolve"}' | filecheck %s --check-prefix RESOLVE

// `sign(x) * abs(x)` is `x`, but at 0 the rules of its parts give 0. The usual code only notices that point.
// WATCH-LABEL: @identity
// WATCH:         wg.equal
// WATCH:         wg.check({{.*}}SingularPointError
// WATCH-NEXT:    wg.yield

// The code that takes such a call makes a few probes, and passes the call on unless they show a plain kink.
// TRIAGE-LABEL: @identity
// TRIAGE:         wg.if({{.*}}rare=true
// TRIAGE:           wg.while
// TRIAGE-NOT:       wg.map
// TRIAGE:         wg.check({{.*}}SingularPointError
// TRIAGE-LABEL: @harmless

// The last tier searches for the limit, and then sums the derivative over points nearby.
// RESOLVE-LABEL: @identity
// RESOLVE:         wg.if({{.*}}rare=true
// RESOLVE:           wg.while
// RESOLVE:           wg.map
// RESOLVE-NOT:     wg.check
wg.func @identity(%x: f64, %dx: f64) {
  %y, %dy = wg.jvp(%x, %dx) : f64, f64 (%a: f64) {
    %sign = wg.sign(%a) : f64
    %size = wg.absolute(%a) : f64
    %product = wg.multiply(%sign, %size) : f64
    wg.yield(%product)
  }
  wg.yield(%dy)
}

// A lone kink needs nothing, since its convention is the mean of its sides. Nor does a root of what is positive.
// WATCH-LABEL:   @harmless
// WATCH-NOT:       wg.check
// RESOLVE-LABEL: @harmless
// RESOLVE-NOT:     wg.while
wg.func @harmless(%x: f64, %dx: f64) {
  %y, %dy = wg.jvp(%x, %dx) : f64, f64 (%a: f64) {
    %size = wg.absolute(%a) : f64
    %growth = wg.exp(%size) : f64
    %root = wg.sqrt(%growth) : f64
    wg.yield(%root)
  }
  wg.yield(%dy)
}

// A check inside a loop would keep it from being fused or batched. The loop counts instead.
// WATCH-LABEL:   @batch
// WATCH:           wg.map({{.*}}carried=1
// WATCH-NOT:         wg.check
// WATCH:             wg.yield
// WATCH:           wg.check({{.*}}SingularPointError
// RESOLVE-LABEL: @batch
wg.func @batch(%xs: tensor<8xf64>, %dx: f64) {
  %count = wg.constant(value=8) : i64
  %dys = wg.map(%count, %xs) : tensor<8xf64> (%i: i64, %x: f64) {
    %y, %dy = wg.jvp(%x, %dx) : f64, f64 (%a: f64) {
      %root = wg.sqrt(%a) : f64
      wg.yield(%root)
    }
    wg.yield(%dy)
  }
  wg.yield(%dys)
}

// A kink that feeds another is watched, across the boundary of a region too.
// WATCH-LABEL:   @nested
// WATCH:           wg.check({{.*}}SingularPointError
// RESOLVE-LABEL: @nested
wg.func @nested(%x: f64, %dx: f64, %floor: f64, %clips: i1) {
  %y, %dy = wg.jvp(%x, %dx) : f64, f64 (%a: f64) {
    %clipped = wg.if(%clips) : f64 {
      %larger = wg.maximum(%a, %floor) : f64
      wg.yield(%larger)
    } {
      wg.yield(%a)
    }
    %smaller = wg.minimum(%clipped, %a) : f64
    wg.yield(%smaller)
  }
  wg.yield(%dy)
}

// A smaller `a` leaves the tie the way that the comparison took, so the convention is a one-sided derivative.
// WATCH-LABEL:   @ramp
// WATCH-NOT:       wg.check
// RESOLVE-LABEL: @ramp
wg.func @ramp(%x: f64, %dx: f64) {
  %edge = wg.constant(value=0.0) : f64
  %y, %dy = wg.jvp(%x, %dx) : f64, f64 (%a: f64) {
    %is_above = wg.less(%edge, %a) : i1
    %larger = wg.where(%is_above, %a, %edge) : f64
    wg.yield(%larger)
  }
  wg.yield(%dy)
}

// The outer variable does not move the inner point. So after the inner search, the outer one steps from that point too.
// WATCH-LABEL:   @mixed
// RESOLVE-LABEL: @mixed
// RESOLVE:         wg.while
// RESOLVE:         wg.jitter
// RESOLVE:         wg.add(%factor,
// RESOLVE:         wg.add(%x,
wg.func @mixed(%x: f64, %dx: f64, %factor: f64) {
  %slope, %mixed = wg.jvp(%factor, %dx) : f64, f64 (%b: f64) {
    %y, %dy = wg.jvp(%x, %dx) : f64, f64 (%a: f64) {
      %sign = wg.sign(%a) : f64
      %size = wg.absolute(%a) : f64
      %same = wg.multiply(%sign, %size) : f64
      %product = wg.multiply(%b, %same) : f64
      wg.yield(%product)
    }
    wg.yield(%dy)
  }
  wg.yield(%mixed)
}
