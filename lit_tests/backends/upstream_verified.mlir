// From a gradient to MLIR's own dialects. With no vectors in it, xDSL's definitions of those can verify the result.
// RUN: wengert-opt %s -p differentiate,fuse,bufferize -t upstream | xdsl-opt | filecheck %s

// CHECK-LABEL: func.func @gradient(%x{{.*}}: memref<?xf64>) -> memref<?xf64>
// CHECK:         [[GRADIENT:%\w+]] = memref.alloc
// CHECK:         scf.for
// CHECK:           [[DERIVATIVE:%\w+]] = math.cos
// CHECK:           memref.store [[DERIVATIVE]], [[GRADIENT]]
// CHECK:         func.return [[GRADIENT]]
wg.func @gradient(%x: tensor<1000xf64>) {
  %one = wg.constant(value=1.0) : f64
  %y, %map = wg.linearize(%x) : f64, !wg.linear_map (%v: tensor<1000xf64>) {
    %s = wg.sin(%v) : tensor<1000xf64>
    %sum = wg.reduce(%s, axes=[0]) : f64
    wg.yield(%sum)
  }
  %pulled = wg.pull(%map, %one) : tensor<1000xf64>
  wg.yield(%pulled)
}
