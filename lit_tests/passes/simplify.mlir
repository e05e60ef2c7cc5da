// RUN: wengert-opt %s -p simplify | filecheck %s

// In the chain rule, a product with an identity only renames an axis. The user's own would turn an infinity into NaNs.
// CHECK-LABEL: @seeds
// CHECK:         %derivatives = wg.transpose(%x, order=[1, 0])
// CHECK-NEXT:    %plain = wg.dot
wg.func @seeds(%x: tensor<7x100xf64>) {
  %positions = wg.iota() : tensor<100xi64>
  %rows = wg.broadcast(%positions, axes=[0]) : tensor<100x100xi64>
  %columns = wg.broadcast(%positions, axes=[1]) : tensor<100x100xi64>
  %hits = wg.equal(%rows, %columns) : tensor<100x100xi1>
  %seeds = wg.convert(%hits) : tensor<100x100xf64>
  %derivatives = wg.dot(%x, %seeds, spec="ik,jk->ji", chain=true) : tensor<100x7xf64>
  %plain = wg.dot(%x, %seeds, spec="ik,jk->ji") : tensor<100x7xf64>
  wg.yield(%derivatives, %plain)
}

// Arithmetic on constants is done at compile time, and identities disappear.
// CHECK-LABEL: @folding
// CHECK-NEXT:    [[SIX:%\w+]] = wg.constant(value=6.0)
// CHECK-NEXT:    [[Y:%\w+]] = wg.multiply(%x, [[SIX]])
// CHECK-NEXT:    wg.yield([[Y]])
wg.func @folding(%x: f64) {
  %one = wg.constant(value=1.0) : f64
  %two = wg.constant(value=2.0) : f64
  %three = wg.add(%one, %two) : f64
  %six = wg.multiply(%two, %three) : f64
  %same = wg.multiply(%x, %one) : f64
  %y = wg.multiply(%same, %six) : f64
  wg.yield(%y)
}

// There is no fast-math: `x * 0` is NaN for an infinite x, and `x + 0` turns -0 into 0.
// Only the chain rule's own product and sum may drop a zero.
// CHECK-LABEL: @zeros
// CHECK:         [[ZERO:%\w+]] = wg.constant(value=0.0)
// CHECK-NEXT:    [[PRODUCT:%\w+]] = wg.multiply(%x, [[ZERO]])
// CHECK-NEXT:    [[SUM:%\w+]] = wg.add(%x, [[ZERO]])
// CHECK-NEXT:    wg.yield([[PRODUCT]], [[SUM]], [[ZERO]], %x)
wg.func @zeros(%x: f64) {
  %zero = wg.constant(value=0.0) : f64
  %product = wg.multiply(%x, %zero) : f64
  %sum = wg.add(%x, %zero) : f64
  %chained = wg.chain(%x, %zero) : f64
  %accumulated = wg.accumulate(%x, %zero) : f64
  wg.yield(%product, %sum, %chained, %accumulated)
}

// Equal ops are computed once.
// CHECK-LABEL: @common_subexpressions
// CHECK-NEXT:    [[S:%\w+]] = wg.sin(%x)
// CHECK-NEXT:    wg.add([[S]], [[S]])
wg.func @common_subexpressions(%x: f64) {
  %a = wg.sin(%x) : f64
  %b = wg.sin(%x) : f64
  %y = wg.add(%a, %b) : f64
  wg.yield(%y)
}

// Work that no iteration changes moves out of a loop.
// CHECK-LABEL: @hoisting
// CHECK-NEXT:    wg.exp(%rate)
// CHECK-NEXT:    wg.for
// CHECK-NEXT:      wg.multiply
// CHECK-NEXT:      wg.yield
wg.func @hoisting(%n: i64, %x: f64, %rate: f64) {
  %y = wg.for(%n, %x, carried=1) : f64 (%i: i64, %state: f64) {
    %factor = wg.exp(%rate) : f64
    %next = wg.multiply(%state, %factor) : f64
    wg.yield(%next)
  }
  wg.yield(%y)
}

// It does not move out of a branch, which may never run. A result that needs no work becomes a selection.
// CHECK-LABEL: @branches
// CHECK-NEXT:    wg.if(%c) : f64 {
// CHECK-NEXT:      wg.exp(%a)
// CHECK:         wg.where(%c, %a, %b)
wg.func @branches(%c: i1, %a: f64, %b: f64) {
  %costly, %free = wg.if(%c) : f64, f64 {
    %e = wg.exp(%a) : f64
    wg.yield(%e, %a)
  } {
    wg.yield(%b, %b)
  }
  wg.yield(%costly, %free)
}

// An index stays below its loop's count, so the check of `x[i]` goes. That of `x[i + 1]` can fail, and stays.
// CHECK-LABEL: @ranges
// CHECK-NOT:     error="x[i]"
// CHECK:         wg.check({{.*}}, error="x[i + 1]")
wg.func @ranges(%x: tensor<?xf64>) {
  %one = wg.constant(value=1) : i64
  %n = wg.dim(%x, axis=0) : i64
  wg.for(%n) (%i: i64) {
    %inside = wg.less(%i, %n) : i1
    wg.check(%inside, error="x[i]")
    %j = wg.add(%i, %one) : i64
    %next_inside = wg.less(%j, %n) : i1
    wg.check(%next_inside, error="x[i + 1]")
    wg.yield()
  }
  wg.yield()
}

// Reading back what was just written needs no array.
// CHECK-LABEL: @read_after_write
// CHECK-NEXT:    wg.yield(%v)
wg.func @read_after_write(%x: tensor<100xf64>, %i: i64, %v: f64) {
  %written = wg.update(%x, %v, %i) : tensor<100xf64>
  %read = wg.slice(%written, %i) : f64
  wg.yield(%read)
}

// A carry that feeds only itself is dead, like a stack that nothing reads. An effect is never dead.
// CHECK-LABEL: @dead_code
// CHECK-NEXT:    wg.for(%n, %x, carried=1) : f64 (
// CHECK-NEXT:      wg.sin
// CHECK-NEXT:      wg.host_call
// CHECK-NEXT:      wg.yield
wg.func @dead_code(%n: i64, %x: f64) {
  %used, %unused, %history = wg.for(%n, %x, %x, carried=2) : f64, f64, tensor<?xf64> (%i: i64, %a: f64, %b: f64) {
    %sine = wg.sin(%a) : f64
    %cosine = wg.cos(%b) : f64
    wg.host_call(%i, function="print")
    wg.yield(%sine, %cosine, %sine)
  }
  wg.yield(%used)
}

// A small helper is inlined, and then folds with its arguments.
// CHECK-NOT:   @scale
// CHECK-LABEL: @inlining
// CHECK-NEXT:    wg.yield(%x)
wg.func @scale(%v: f64, %factor: f64) {
  %scaled = wg.multiply(%v, %factor) : f64
  wg.yield(%scaled)
}
wg.func @inlining(%x: f64) {
  %one = wg.constant(value=1.0) : f64
  %y = wg.call(%x, %one, callee=@scale) : f64
  wg.yield(%y)
}

// To add a piece that is padded with zeros is to add the piece, further in.
// CHECK-LABEL: @padding
// CHECK-NOT:     wg.broadcast
// CHECK:         wg.update(%xs, %piece,
wg.func @padding(%xs: tensor<9xf64>, %piece: tensor<3xf64>) {
  %zero = wg.constant(value=0.0) : f64
  %at = wg.constant(value=2) : i64
  %zeros = wg.broadcast(%zero) : tensor<6xf64>
  %padded = wg.update(%zeros, %piece, %at, steps=[1], add=true) : tensor<6xf64>
  %ys = wg.update(%xs, %padded, %at, steps=[1], add=true) : tensor<9xf64>
  wg.yield(%ys)
}

// In the chain rule, a factor that is 0 or 1 is a selection.
// CHECK-LABEL: @mask
// CHECK:         wg.where(%taken, %derivative,
// CHECK-NOT:     wg.chain
wg.func @mask(%taken: i1, %derivative: f64) {
  %zero = wg.constant(value=0.0) : f64
  %one = wg.constant(value=1.0) : f64
  %factor = wg.where(%taken, %one, %zero) : f64
  %product = wg.chain(%factor, %derivative) : f64
  wg.yield(%product)
}
