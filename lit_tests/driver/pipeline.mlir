// The passes compose as they do in the compiler: here from a gradient to loops over vectors, for AVX-512.
// RUN: wengert-opt %s -p 'differentiate,simplify,batch,scalarize,fuse,guard-chains,bufferize,vectorize{vector_bytes=64}' \
// RUN:   | filecheck %s

// CHECK-LABEL: @gradient
// CHECK:         [[GRADIENT:%\w+]] = loop.alloc
// CHECK-NOT:     wg.sin
// CHECK:         [[DERIVATIVE:%\w+]] = wg.cos({{.*}}) : vector<{{8|16|32|64}}xf64>
// CHECK-NEXT:    loop.store([[GRADIENT]], {{.*}}[[DERIVATIVE]]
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
