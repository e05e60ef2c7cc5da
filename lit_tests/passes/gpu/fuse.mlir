// RUN: wengert-opt %s -p gpu-fuse | filecheck %s

// The kept axis goes outside, so that each thread has one scalar sum. A long sum is first cut into several.
// CHECK-LABEL: @column_sums
// CHECK:         %[[PARTS:.*]] = wg.map({{.*}}) : tensor<15x100xf64>
// CHECK:           wg.slice(%a,
// CHECK:         wg.map({{.*}}) : tensor<100xf64> ([[COLUMN:%\w+]]: i64) {
// CHECK-NEXT:      wg.map({{.*}}carried=1) : f64 ([[ROW:%\w+]]: i64,
// CHECK-NEXT:        wg.slice(%[[PARTS]], [[ROW]], [[COLUMN]])
wg.func @column_sums(%a: tensor<500x100xf64>) {
  %sums = wg.reduce(%a, axes=[0]) : tensor<100xf64>
  wg.yield(%sums)
}

// A large product is left whole, for cuBLAS.
// CHECK-LABEL: @large_product
// CHECK-NEXT:    wg.dot
// CHECK-NEXT:    wg.yield
wg.func @large_product(%a: tensor<200x200xf64>, %b: tensor<200x200xf64>) {
  %c = wg.dot(%a, %b, spec="ik,kj->ij") : tensor<200x200xf64>
  wg.yield(%c)
}

// A batch of small ones would be a call each, so it becomes one loop nest.
// CHECK-LABEL: @many_products
// CHECK-NOT:     wg.dot
// CHECK:         wg.map({{.*}}) : tensor<1000x40x40xf64>
// CHECK-NOT:     wg.dot
wg.func @many_products(%a: tensor<1000x40x40xf64>, %b: tensor<1000x40x40xf64>) {
  %c = wg.dot(%a, %b, spec="bik,bkj->bij") : tensor<1000x40x40xf64>
  wg.yield(%c)
}

// What samples add to a shared array becomes an update, which can be made atomically.
// CHECK-LABEL: @shared
// CHECK-NOT:     wg.accumulate
// CHECK:         wg.update({{.*}}%term{{.*}}add=true)
wg.func @shared(%n: i64, %start: tensor<100xf64>, %term: tensor<100xf64>) {
  %total = wg.map(%n, %start, carried=1) : tensor<100xf64> (%i: i64, %sum: tensor<100xf64>) {
    %next = wg.accumulate(%sum, %term) : tensor<100xf64>
    wg.yield(%next)
  }
  wg.yield(%total)
}

// A scatter stays whole. As a loop it would be sequential.
// CHECK-LABEL: @add_at
// CHECK-NEXT:    wg.scatter
wg.func @add_at(%x: tensor<100xf64>, %pieces: tensor<1000xf64>, %places: tensor<1000xi64>) {
  %y = wg.scatter(%x, %pieces, %places, add=true) : tensor<100xf64>
  wg.yield(%y)
}
