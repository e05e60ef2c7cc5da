// RUN: wengert-opt %s -p inline,scalarize,fuse,bufferize,parallelize,vectorize | filecheck %s

// A subroutine is never inlined. It borrows its arrays, and has threads and lanes of its own.
// CHECK-LABEL: @sines(%x: memref<?xf64>)
// CHECK:         loop.tasks
// CHECK:         wg.sin({{.*}}) : vector
// CHECK-LABEL: @twice
// CHECK-NOT:     wg.sin
// CHECK-COUNT-2: wg.call
wg.func @sines(%x: tensor<100000xf64>) {
  %y = wg.sin(%x) : tensor<100000xf64>
  wg.yield(%y)
} attributes {subroutine}

wg.func @twice(%x: tensor<100000xf64>) {
  %0 = wg.call(%x, callee=@sines) : tensor<100000xf64>
  %1 = wg.call(%0, callee=@sines) : tensor<100000xf64>
  wg.yield(%1)
}
