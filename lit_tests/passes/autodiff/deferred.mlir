// RUN: wengert-opt %s -p 'differentiate{singular_points="defer"}' | filecheck %s --check-prefix FIRST
// RUN: wengert-opt %s -p 'differentiate{singular_points="watch"}' | filecheck %s --check-prefix LATER

// The first compilation leaves out a deferred arm. A call that needs it fails a check, and goes to the next.
// FIRST-NOT: wg.exp
// FIRST:     wg.check({{.*}}SingularPointError
// FIRST-NOT: wg.exp
// LATER-NOT: wg.deferred
// LATER:     wg.exp
wg.func @seldom(%x: f64, %is_hard: i1) {
  %needed = wg.deferred(%is_hard) : i1
  %y = wg.if(%needed) : f64 {
    %growth = wg.exp(%x) : f64
    wg.yield(%growth)
  } {
    wg.yield(%x)
  }
  wg.yield(%y)
}
