// RUN: wengert-opt %s -p batch | filecheck %s

// The directions of a Jacobian become a first axis. What they share is computed once, at its own shape.
// CHECK-LABEL: @directions
// CHECK-NOT:     wg.map
// CHECK:         wg.cos(%x) : tensor<50xf64>
// CHECK:         wg.chain(%seeds, {{.*}}) : tensor<3x50xf64>
wg.func @directions(%x: tensor<50xf64>, %seeds: tensor<3x50xf64>) {
  %n = wg.constant(value=3) : i64
  %columns = wg.map(%n, %seeds, directions=true) : tensor<3x50xf64> (%i: i64, %seed: tensor<50xf64>) {
    %derivative = wg.cos(%x) : tensor<50xf64>
    %column = wg.chain(%seed, %derivative) : tensor<50xf64>
    wg.yield(%column)
  }
  wg.yield(%columns)
}

// They all take the same path, so one loop carries them together.
// CHECK-LABEL: @directions_through_a_loop
// CHECK-NOT:     wg.map
// CHECK:         wg.for(%steps, %seeds, carried=1) : tensor<3xf64>
wg.func @directions_through_a_loop(%steps: i64, %derivative: f64, %seeds: tensor<3xf64>) {
  %n = wg.constant(value=3) : i64
  %columns = wg.map(%n, %seeds, directions=true) : tensor<3xf64> (%i: i64, %seed: f64) {
    %last = wg.for(%steps, %seed, carried=1) : f64 (%j: i64, %t: f64) {
      %next = wg.chain(%t, %derivative) : f64
      wg.yield(%next)
    }
    wg.yield(%last)
  }
  wg.yield(%columns)
}

// Many products with one large shared matrix become a single product of matrices.
// CHECK-LABEL: @shared_matrix
// CHECK-NOT:     wg.map
// CHECK:         wg.dot({{.*}}) : tensor<64x256xf64>
wg.func @shared_matrix(%w: tensor<256x256xf64>, %xs: tensor<64x256xf64>) {
  %n = wg.constant(value=64) : i64
  %ys = wg.map(%n, %xs) : tensor<64x256xf64> (%i: i64, %x: tensor<256xf64>) {
    %y = wg.dot(%w, %x, spec="ij,j->i") : tensor<256xf64>
    wg.yield(%y)
  }
  wg.yield(%ys)
}

// A batch of unknown length is taken in chunks, so that temporaries do not grow with it. What is left comes last.
// CHECK-LABEL: @chunks
// CHECK:         wg.map
// CHECK:           wg.dot({{.*}}) : tensor<{{[0-9]+}}x256xf64>
// CHECK:         wg.dot({{.*}}) : tensor<?x256xf64>
// CHECK:         wg.concatenate
wg.func @chunks(%w: tensor<256x256xf64>, %xs: tensor<?x256xf64>) {
  %n = wg.dim(%xs, axis=0) : i64
  %ys = wg.map(%n, %xs) : tensor<?x256xf64> (%i: i64, %x: tensor<256xf64>) {
    %y = wg.dot(%w, %x, spec="ij,j->i") : tensor<256xf64>
    wg.yield(%y)
  }
  wg.yield(%ys)
}

// With a small matrix, a sample in each SIMD lane is faster. The map stays.
// CHECK-LABEL: @small_matrix
// CHECK:         wg.map
// CHECK-NEXT:      wg.dot({{.*}}) : tensor<2xf64>
wg.func @small_matrix(%w: tensor<2x2xf64>, %xs: tensor<64x2xf64>) {
  %n = wg.constant(value=64) : i64
  %ys = wg.map(%n, %xs) : tensor<64x2xf64> (%i: i64, %x: tensor<2xf64>) {
    %y = wg.dot(%w, %x, spec="ij,j->i") : tensor<2xf64>
    wg.yield(%y)
  }
  wg.yield(%ys)
}

// So does a map whose samples take different paths: here each has its own number of iterations.
// CHECK-LABEL: @divergent
// CHECK:         wg.map
// CHECK-NEXT:      wg.for
// CHECK-NEXT:        wg.dot({{.*}}) : tensor<256xf64>
wg.func @divergent(%w: tensor<256x256xf64>, %xs: tensor<64x256xf64>, %counts: tensor<64xi64>) {
  %n = wg.constant(value=64) : i64
  %ys = wg.map(%n, %xs, %counts) : tensor<64x256xf64> (%i: i64, %x: tensor<256xf64>, %count: i64) {
    %y = wg.for(%count, %x, carried=1) : tensor<256xf64> (%j: i64, %v: tensor<256xf64>) {
      %next = wg.dot(%w, %v, spec="ij,j->i") : tensor<256xf64>
      wg.yield(%next)
    }
    wg.yield(%y)
  }
  wg.yield(%ys)
}

// Code that was written on whole batches is done in chunks too, here with the batch as the last axis. The sum over
// the batch becomes an accumulator.
// CHECK-LABEL: @whole_batches
// CHECK:         wg.map({{.*}}carried=1) : tensor<64xf64>
// CHECK:           wg.dot({{.*}}) : tensor<64x[[CHUNK:[0-9]+]]xf64>
// CHECK-NEXT:      wg.tanh({{.*}}) : tensor<64x[[CHUNK]]xf64>
// CHECK-NOT:     tensor<4096x64xf64>
wg.func @whole_batches(%xs: tensor<4096x4xf64>, %w: tensor<4x64xf64>) {
  %z = wg.dot(%xs, %w, spec="ni,ij->nj") : tensor<4096x64xf64>
  %h = wg.tanh(%z) : tensor<4096x64xf64>
  %total = wg.reduce(%h, axes=[0]) : tensor<64xf64>
  wg.yield(%total)
}

// Directions become more right-hand sides of a shared system. An op with no rule is run for each of them.
// CHECK-LABEL: @systems
// CHECK:         wg.solve_triangular(%a, {{%\w+}}) : tensor<4x12xf64>
// CHECK:         wg.map
// CHECK-NEXT:      wg.cholesky
wg.func @systems(%a: tensor<4x4xf64>, %seeds: tensor<3x4x4xf64>) {
  %n = wg.constant(value=3) : i64
  %side = wg.constant(value=4) : i64
  %all = wg.map(%n, %seeds, directions=true) : tensor<3x4x4xf64> (%i: i64, %seed: tensor<4x4xf64>) {
    %x = wg.solve_triangular(%a, %seed) : tensor<4x4xf64>
    %factor, %failed = wg.cholesky(%x, %side) : tensor<4x4xf64>, i1
    wg.yield(%factor)
  }
  wg.yield(%all)
}

// A check that is alike for all samples is made once, if there is a sample. Their products then become one.
// CHECK-LABEL: @shared_check
// CHECK:         wg.check(%fine
// CHECK-NOT:     wg.map
// CHECK:         wg.dot({{.*}}) : tensor<{{8x20|20x8}}xf64>
wg.func @shared_check(%a: tensor<20x20xf64>, %xs: tensor<8x20xf64>, %fine: i1) {
  %n = wg.constant(value=8) : i64
  %ys = wg.map(%n, %xs) : tensor<8x20xf64> (%i: i64, %x: tensor<20xf64>) {
    wg.check(%fine, error="ValueError")
    %y = wg.dot(%a, %x, spec="ij,j->i") : tensor<20xf64>
    wg.yield(%y)
  }
  wg.yield(%ys)
}

// A loop that treats the elements apart goes inside a map over chunks, so that each chunk stays in cache.
// CHECK-LABEL: @loop_in_chunks
// CHECK:         wg.map({{.*}}) : tensor<8x2048xf64>
// CHECK:           wg.for({{.*}}) : tensor<2048xf64>
// CHECK:             wg.sin({{.*}}) : tensor<2048xf64>
wg.func @loop_in_chunks(%x: tensor<16384xf64>, %n: i64) {
  %y = wg.for(%n, %x, carried=1) : tensor<16384xf64> (%i: i64, %last: tensor<16384xf64>) {
    %next = wg.sin(%last) : tensor<16384xf64>
    wg.yield(%next)
  }
  wg.yield(%y)
}

// What a loop adds to a matrix in outer products becomes one product after it, of the vectors that it has stacked.
// CHECK-LABEL: @outer_products
// CHECK:         wg.for(
// CHECK-NOT:       wg.dot
// CHECK:           wg.yield
// CHECK:         wg.dot({{.*}}spec="ai,aj->ij"
wg.func @outer_products(%start: tensor<20x20xf64>, %rows: tensor<50x20xf64>) {
  %n = wg.constant(value=50) : i64
  %sum = wg.for(%n, %start, %rows, carried=1) : tensor<20x20xf64> (%i: i64, %total: tensor<20x20xf64>, %row: tensor<20xf64>) {
    %other = wg.sin(%row) : tensor<20xf64>
    %term = wg.dot(%row, %other, spec="i,j->ij", chain=true) : tensor<20x20xf64>
    %next = wg.accumulate(%total, %term) : tensor<20x20xf64>
    wg.yield(%next)
  }
  wg.yield(%sum)
}
