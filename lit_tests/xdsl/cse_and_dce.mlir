// xDSL's own passes learn from the ops' traits what they may merge and remove.
// RUN: wengert-opt %s -p cse,dce | filecheck %s

// CHECK-LABEL: @pure
// CHECK-NEXT:    %a = wg.sin(%x)
// CHECK-NEXT:    %sum = wg.add(%a, %a)
// CHECK-NEXT:    wg.yield
wg.func @pure(%n: i64, %x: f64) {
  %a = wg.sin(%x) : f64
  %b = wg.sin(%x) : f64
  %unused = wg.for(%n, %x, carried=1) : f64 (%i: i64, %y: f64) {
    %next = wg.cos(%y) : f64
    wg.yield(%next)
  }
  %unread = wg.host_call(%x, function="search", pure=true) : i64
  %sum = wg.add(%a, %b) : f64
  wg.yield(%sum)
}

wg.func @checked(%holds: i1) {
  wg.check(%holds, error="ValueError")
  wg.yield()
}

// An effect stays, and so do the branch and the call around it.
// CHECK-LABEL: @effects
// CHECK-NEXT:    wg.host_call
// CHECK-NEXT:    wg.host_call
// CHECK-NEXT:    wg.if
// CHECK-NEXT:      wg.call
// CHECK-NEXT:      wg.call
wg.func @effects(%x: f64, %holds: i1) {
  wg.host_call(%x, function="print")
  wg.host_call(%x, function="print")
  wg.if(%holds) {
    wg.call(%holds, callee=@checked)
    wg.call(%holds, callee=@checked)
    wg.yield()
  } {
    wg.yield()
  }
  wg.yield()
}

// Loads merge unless a store lies between them. Allocations never merge, but an unused one goes.
// CHECK-LABEL: @memory
// CHECK-NEXT:    %xs = loop.alloc
// CHECK-NEXT:    %ys = loop.alloc
// CHECK-NEXT:    %before = loop.load
// CHECK-NEXT:    loop.store(%xs, %i, %x)
// CHECK-NEXT:    %after = loop.load
// CHECK-NEXT:    loop.free(%ys)
// CHECK-NEXT:    wg.yield(%before, %before, %after)
wg.func @memory(%n: i64, %i: i64, %x: f64) {
  %xs = loop.alloc(%n) : memref<?xf64>
  %ys = loop.alloc(%n) : memref<?xf64>
  %unused = loop.alloc(%n) : memref<?xf64>
  %before = loop.load(%xs, %i) : f64
  %again = loop.load(%xs, %i) : f64
  loop.store(%xs, %i, %x)
  %after = loop.load(%xs, %i) : f64
  loop.free(%ys)
  wg.yield(%before, %again, %after)
}

// Equal numbers are not always the same: the sign of a zero counts, and so does a type deep inside a region.
// CHECK-LABEL: @lookalikes
// CHECK:         wg.yield(%plus, %minus, %rounded, %truncated)
wg.func @lookalikes(%x: f64) {
  %plus = wg.constant(value=0.0) : f64
  %minus = wg.constant(value=-0.0) : f64
  %rounded = wg.checkpoint() : f64 {
    %narrow = wg.convert(%x) : f32
    %wide = wg.convert(%narrow) : f64
    wg.yield(%wide)
  }
  %truncated = wg.checkpoint() : f64 {
    %narrow = wg.convert(%x) : i32
    %wide = wg.convert(%narrow) : f64
    wg.yield(%wide)
  }
  wg.yield(%plus, %minus, %rounded, %truncated)
}

// Transposition reads lengths off an assumption, even one whose result is unused.
// CHECK-LABEL: @assumption
// CHECK-NEXT:    wg.assume_shape
wg.func @assumption(%xs: tensor<?xf64>, %n: i64) {
  %named = wg.assume_shape(%xs, %n) : tensor<?xf64>
  wg.yield()
}
