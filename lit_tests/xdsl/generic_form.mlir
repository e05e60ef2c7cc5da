// In MLIR's generic form, parameters are properties. It parses back to the same IR, with its locations.
// RUN: wengert-opt %s --print-op-generic --print-debuginfo > %t.mlir
// RUN: filecheck %s --input-file %t.mlir
// RUN: wengert-opt %t.mlir -p simplify --print-debuginfo | filecheck %s --check-prefix=INLINED

// CHECK:      "wg.func"() <{sym_name = "total"}> ({
// CHECK-NEXT: ^bb0(%xs: tensor<3xf64>
// CHECK-NEXT:   "wg.reduce"(%xs) <{axes = #wg.parameter<[0]>}> : (tensor<3xf64>) -> f64 loc("model.py":7:4)
// CHECK:      "wg.call"(%xs) <{callee = #wg.parameter<@total>}>

// INLINED:      wg.func @main
// INLINED-NEXT:   wg.reduce(%xs, axes=[0]) : f64 loc("model.py":7:4)
wg.func @total(%xs: tensor<3xf64>) {
  %sum = wg.reduce(%xs, axes=[0]) : f64 loc("model.py":7:4)
  wg.yield(%sum)
}
wg.func @main(%xs: tensor<3xf64>) {
  %sum = wg.call(%xs, callee=@total) : f64
  wg.yield(%sum)
}
