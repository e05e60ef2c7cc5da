// RUN: wengert-opt %s -p gpu-fuse | filecheck %s

// No column looks at another, so each gets a loop of scalars, and a thread to run it.
// CHECK-LABEL: @running_products
// CHECK:         wg.map({{.*}}) : tensor<500xf64> ([[COLUMN:%\w+]]: i64
// CHECK:           wg.for({{.*}}) : f64 ([[ROW:%\w+]]: i64,
// CHECK-NEXT:        wg.slice(%rows, [[ROW]], [[COLUMN]]) : f64
// CHECK-NEXT:        wg.multiply({{.*}}) : f64
wg.func @running_products(%start: tensor<500xf64>, %rows: tensor<100x500xf64>) {
  %n = wg.constant(value=100) : i64
  %last = wg.for(%n, %start, %rows, carried=1) : tensor<500xf64> (%i: i64, %so_far: tensor<500xf64>, %row: tensor<500xf64>) {
    %next = wg.multiply(%so_far, %row) : tensor<500xf64>
    wg.yield(%next)
  }
  wg.yield(%last)
}

// A sum over the columns ties them together, so the loop stays outside.
// CHECK-LABEL: @normalised
// CHECK:         wg.for({{.*}}) : tensor<500xf64>
// CHECK:           wg.map(
wg.func @normalised(%start: tensor<500xf64>, %n: i64) {
  %last = wg.for(%n, %start, carried=1) : tensor<500xf64> (%i: i64, %x: tensor<500xf64>) {
    %sum = wg.reduce(%x, axes=[0]) : f64
    %next = wg.divide(%x, %sum) : tensor<500xf64>
    wg.yield(%next)
  }
  wg.yield(%last)
}
