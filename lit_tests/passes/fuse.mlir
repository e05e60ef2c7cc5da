// RUN: wengert-opt %s -p fuse | filecheck %s

// Elementwise ops and the sum that reads them are one map with an accumulator. No array is stored.
// CHECK-LABEL: @map_reduce
// CHECK:         wg.map({{.*}}carried=1) : f64 (
// CHECK:           wg.sin({{.*}}) : f64
// CHECK:           wg.multiply({{.*}}) : f64
// CHECK:           wg.accumulate
// CHECK-NOT:     wg.map
wg.func @map_reduce(%x: tensor<1000xf64>) {
  %s = wg.sin(%x) : tensor<1000xf64>
  %p = wg.multiply(%s, %x) : tensor<1000xf64>
  %sum = wg.reduce(%p, axes=[0]) : f64
  wg.yield(%sum)
}

// Two results that share work come from one loop, and the work is done once.
// CHECK-LABEL: @siblings
// CHECK:         wg.map({{.*}}) : tensor<1000xf64>, tensor<1000xf64> (
// CHECK:           wg.exp
// CHECK-NOT:     wg.{{exp|map}}
wg.func @siblings(%x: tensor<1000xf64>) {
  %e = wg.exp(%x) : tensor<1000xf64>
  %a = wg.add(%e, %x) : tensor<1000xf64>
  %b = wg.multiply(%e, %x) : tensor<1000xf64>
  wg.yield(%a, %b)
}

// A transpose only changes which element is read.
// CHECK-LABEL: @views
// CHECK:         wg.map({{.*}}) : tensor<20x100xf64> ([[I:%\w+]]: i64) {
// CHECK-NEXT:      wg.map({{.*}}) : tensor<100xf64> ([[J:%\w+]]: i64) {
// CHECK-NEXT:        wg.slice(%x, [[J]], [[I]]) : f64
// CHECK-NEXT:        wg.exp
wg.func @views(%x: tensor<100x20xf64>) {
  %t = wg.transpose(%x, order=[1, 0]) : tensor<20x100xf64>
  %y = wg.exp(%t) : tensor<20x100xf64>
  wg.yield(%y)
}

// A large one is applied last, so that the loops follow the memory that they read.
// CHECK-LABEL: @layout
// CHECK:         [[Y:%\w+]] = wg.map({{.*}}) : tensor<100x200xf64>
// CHECK:           wg.exp
// CHECK:         wg.transpose([[Y]]
wg.func @layout(%x: tensor<100x200xf64>) {
  %t = wg.transpose(%x, order=[1, 0]) : tensor<200x100xf64>
  %y = wg.exp(%t) : tensor<200x100xf64>
  wg.yield(%y)
}

// Many short rows are one long one, unless something depends on the row.
// CHECK-LABEL: @short_rows
// CHECK:         [[FLAT:%\w+]] = wg.reshape(%x) : tensor<3000xf64>
// CHECK:         wg.map({{.*}}) : tensor<3000xf64> ([[I:%\w+]]: i64) {
// CHECK-NEXT:      wg.slice([[FLAT]], [[I]]) : f64
// CHECK:         wg.reshape({{.*}}) : tensor<1000x3xf64>
// CHECK:         wg.map({{.*}}) : tensor<1000x3xf64>
wg.func @short_rows(%x: tensor<1000x3xf64>, %v: tensor<1000x3xf64>, %mass: tensor<1000xf64>) {
  %y = wg.exp(%x) : tensor<1000x3xf64>
  %masses = wg.broadcast(%mass, axes=[0]) : tensor<1000x3xf64>
  %p = wg.multiply(%v, %masses) : tensor<1000x3xf64>
  wg.yield(%y, %p)
}

// Fusion repeats no real work. Every row reads `exp(v)`, so it is stored first.
// CHECK-LABEL: @no_repeated_work
// CHECK:         [[E:%\w+]] = wg.map({{.*}}) : tensor<200xf64>
// CHECK:           wg.exp
// CHECK:         wg.map({{.*}}) : tensor<100x200xf64>
// CHECK-NOT:       wg.exp
// CHECK:           wg.slice([[E]],
wg.func @no_repeated_work(%x: tensor<100x200xf64>, %v: tensor<200xf64>) {
  %e = wg.exp(%v) : tensor<200xf64>
  %rows = wg.broadcast(%e, axes=[1]) : tensor<100x200xf64>
  %y = wg.multiply(%x, %rows) : tensor<100x200xf64>
  wg.yield(%y)
}

// A row-wise softmax is one loop over rows. Its only temporary is one row, which stays in the cache.
// CHECK-LABEL: @softmax
// CHECK:         wg.map({{.*}}) : tensor<100x200xf64>
// CHECK-NOT:       tensor<100x
// CHECK:           wg.exp
// CHECK-NOT:       tensor<100x
// CHECK:           wg.divide
wg.func @softmax(%x: tensor<100x200xf64>) {
  %e = wg.exp(%x) : tensor<100x200xf64>
  %sums = wg.reduce(%e, axes=[1]) : tensor<100xf64>
  %spread = wg.broadcast(%sums, axes=[0]) : tensor<100x200xf64>
  %y = wg.divide(%e, %spread) : tensor<100x200xf64>
  wg.yield(%y)
}

// A loop that needs a whole sum cannot join the loop that computes it.
// CHECK-LABEL: @normalize
// CHECK:         [[SUM:%\w+]] = wg.map({{.*}}carried=1) : f64
// CHECK:         wg.map({{.*}}) : tensor<1000xf64>
// CHECK:           wg.divide({{%\w+}}, [[SUM]])
wg.func @normalize(%x: tensor<1000xf64>) {
  %sum = wg.reduce(%x, axes=[0]) : f64
  %y = wg.divide(%x, %sum) : tensor<1000xf64>
  wg.yield(%y)
}

// A product of middling size is done a panel of columns at a time, in tiles whose sums stay in registers.
// CHECK-LABEL: @panels
// CHECK-NOT:     wg.dot
// CHECK:         wg.map({{.*}}) : tensor<8x256x32xf64>
// CHECK:           wg.for({{.*}}carried=6)
wg.func @panels(%a: tensor<256x256xf64>, %b: tensor<256x256xf64>) {
  %c = wg.dot(%a, %b, spec="ik,kj->ij") : tensor<256x256xf64>
  wg.yield(%c)
}

// A thin product reads its large operand once, sixteen rows at a time, and adds up what each block gives.
// CHECK-LABEL: @thin
// CHECK-NOT:     wg.dot
// CHECK:         wg.map({{.*}}carried=1) : tensor<8x2000xf64>
// CHECK:           wg.for({{.*}}carried=4)
wg.func @thin(%a: tensor<8x2000xf64>, %b: tensor<2000x2000xf64>) {
  %c = wg.dot(%a, %b, spec="ik,kj->ij") : tensor<8x2000xf64>
  wg.yield(%c)
}

// A large product is left for BLAS. That makes `0 * inf` a NaN, so a product of the chain rule is done again in
// loops if its result has one.
// CHECK-LABEL: @products
// CHECK:         [[FAST:%\w+]] = wg.dot(%a, %b, spec="{{[^"]*}}") : tensor<2048x2048xf64>
// CHECK:         wg.if({{.*}}, rare=true)
// CHECK:           wg.chain
// CHECK:         } {
// CHECK-NEXT:      wg.yield([[FAST]])
wg.func @products(%a: tensor<2048x2048xf64>, %b: tensor<2048x2048xf64>) {
  %c = wg.dot(%a, %b, spec="ik,kj->ij", chain=true) : tensor<2048x2048xf64>
  wg.yield(%c)
}

// A thin product is tiled instead: a map over a few rows at a time, a map over the columns, and a sum for each row.
// CHECK-LABEL: @thin_product
// CHECK-NOT:     wg.dot
// CHECK:         wg.map
// CHECK:           wg.map
// CHECK:             wg.for({{.*}}) : f64, f64, f64, f64
// CHECK-NOT:     wg.dot
wg.func @thin_product(%a: tensor<256x8xf64>, %b: tensor<8x64xf64>) {
  %c = wg.dot(%a, %b, spec="ik,kj->ij") : tensor<256x64xf64>
  wg.yield(%c)
}

// Each row's sum is vectorized along the row. Fused with it, the costly function of that sum would be scalar.
// CHECK-LABEL: @costly_after_short_rows
// CHECK:         [[SUMS:%\w+]] = wg.map({{.*}}) : tensor<5000xf64>
// CHECK-NOT:       wg.exp
// CHECK:         wg.map({{.*}}) : tensor<5000xf64>
// CHECK:           wg.exp
wg.func @costly_after_short_rows(%x: tensor<5000x32xf64>) {
  %sums = wg.reduce(%x, axes=[1]) : tensor<5000xf64>
  %y = wg.exp(%sums) : tensor<5000xf64>
  wg.yield(%y)
}

// Additions to shifted windows are one pass. The middle of the row gets a loop with no test in it.
// CHECK-LABEL: @windows
// CHECK:         wg.map({{.*}}) : tensor<998xf64>
// CHECK-NOT:       wg.where
// CHECK:           wg.accumulate
// CHECK:         wg.concatenate
// CHECK-NOT:     wg.update
wg.func @windows(%u: tensor<1000xf64>, %g: tensor<999xf64>) {
  %c0 = wg.constant(value=0) : i64
  %c1 = wg.constant(value=1) : i64
  %v = wg.update(%u, %g, %c0, steps=[1], add=true) : tensor<1000xf64>
  %w = wg.update(%v, %g, %c1, steps=[1], add=true) : tensor<1000xf64>
  wg.yield(%w)
}

// A factor that comes from an equality is mostly zero, as in the gradient of a minimum. Its terms are skipped there.
// CHECK-LABEL: @sparse_sum
// CHECK:         wg.not_equal
// CHECK:         wg.if
// CHECK:           wg.chain
wg.func @sparse_sum(%distances: tensor<500x40xf64>, %least: f64, %slopes: tensor<500x40x8xf64>) {
  %hits = wg.equal(%distances, %least) : tensor<500x40xi1>
  %shares = wg.convert(%hits) : tensor<500x40xf64>
  %spread = wg.broadcast(%shares, axes=[0, 1]) : tensor<500x40x8xf64>
  %terms = wg.chain(%spread, %slopes) : tensor<500x40x8xf64>
  %sum = wg.reduce(%terms, axes=[0]) : tensor<40x8xf64>
  wg.yield(%sum)
}
