// RUN: wengert-opt %s -p transpose | filecheck %s

// A value with two uses gets the sum of their cotangents.
// CHECK-LABEL: @fan_out
// CHECK-DAG:     wg.chain(%ct, %a)
// CHECK-DAG:     wg.chain(%ct, %b)
// CHECK:         [[SUM:%\w+]] = wg.accumulate
// CHECK-NEXT:    wg.yield([[SUM]])
wg.func @fan_out(%a: f64, %b: f64, %ct: f64) {
  %map = wg.linear() : !wg.linear_map (%t: f64) {
    %ta = wg.chain(%t, %a) : f64
    %tb = wg.chain(%t, %b) : f64
    %sum = wg.accumulate(%ta, %tb) : f64
    wg.yield(%sum)
  }
  %pulled = wg.pull(%map, %ct) : f64
  wg.yield(%pulled)
}

// Broadcasts and sums are each other's transposes. Here rows are repeated and then each is summed.
// CHECK-LABEL: @broadcast_and_sum
// CHECK-NEXT:    [[SPREAD:%\w+]] = wg.broadcast(%ct, axes=[0]) : tensor<5x3xf64>
// CHECK-NEXT:    wg.reduce([[SPREAD]], axes=[0]) : tensor<3xf64>
wg.func @broadcast_and_sum(%ct: tensor<5xf64>) {
  %map = wg.linear() : !wg.linear_map (%t: tensor<3xf64>) {
    %rows = wg.broadcast(%t, axes=[1]) : tensor<5x3xf64>
    %sums = wg.reduce(%rows, axes=[1]) : tensor<5xf64>
    wg.yield(%sums)
  }
  %pulled = wg.pull(%map, %ct) : tensor<3xf64>
  wg.yield(%pulled)
}

// A product's transpose only relabels it. No matrix is moved.
// CHECK-LABEL: @product
// CHECK-NEXT:    wg.dot({{.*}}->j"{{.*}}) : tensor<3xf64>
// CHECK-NEXT:    wg.yield
wg.func @product(%m: tensor<5x3xf64>, %ct: tensor<5xf64>) {
  %map = wg.linear() : !wg.linear_map (%t: tensor<3xf64>) {
    %y = wg.dot(%m, %t, spec="ij,j->i", chain=true) : tensor<5xf64>
    wg.yield(%y)
  }
  %pulled = wg.pull(%map, %ct) : tensor<3xf64>
  wg.yield(%pulled)
}

// A gather becomes a scatter that adds, so that a repeated index counts every time.
// CHECK-LABEL: @gather
// CHECK:         wg.scatter({{%\w+}}, %ct, %indices, add=true)
wg.func @gather(%indices: tensor<7xi64>, %ct: tensor<7xf64>) {
  %map = wg.linear() : !wg.linear_map (%t: tensor<100xf64>) {
    %taken = wg.gather(%t, %indices) : tensor<7xf64>
    wg.yield(%taken)
  }
  %pulled = wg.pull(%map, %ct) : tensor<100xf64>
  wg.yield(%pulled)
}

// A written element takes the cotangent at its place, and what it overwrote gets none.
// CHECK-LABEL: @overwrite
// CHECK-DAG:     [[ZERO:%\w+]] = wg.constant(value=0.0)
// CHECK-DAG:     [[PIECE:%\w+]] = wg.slice(%ct, %i)
// CHECK:         [[REST:%\w+]] = wg.update(%ct, [[ZERO]], %i)
// CHECK-NEXT:    wg.yield([[REST]], [[PIECE]])
wg.func @overwrite(%i: i64, %ct: tensor<100xf64>) {
  %map = wg.linear() : !wg.linear_map (%array: tensor<100xf64>, %element: f64) {
    %written = wg.update(%array, %element, %i) : tensor<100xf64>
    wg.yield(%written)
  }
  %ct_array, %ct_element = wg.pull(%map, %ct) : tensor<100xf64>, f64
  wg.yield(%ct_array, %ct_element)
}

// A loop runs backwards. The array that it read becomes an accumulator, zeroed once, and each read is one addition.
// CHECK-LABEL: @accumulator
// CHECK:         [[ZEROS:%\w+]] = wg.broadcast({{.*}}) : tensor<1000xf64>
// CHECK:         wg.for({{.*}}[[ZEROS]]{{.*}}reverse=true
// CHECK-NOT:       wg.broadcast
// CHECK:           wg.update({{.*}}, add=true)
wg.func @accumulator(%n: i64, %decay: f64, %ct: f64) {
  %map = wg.linear() : !wg.linear_map (%start: f64, %t: tensor<1000xf64>) {
    %last = wg.for(%n, %start, carried=1) : f64 (%i: i64, %state: f64) {
      %read = wg.slice(%t, %i) : f64
      %decayed = wg.chain(%state, %decay) : f64
      %next = wg.accumulate(%decayed, %read) : f64
      wg.yield(%next)
    }
    wg.yield(%last)
  }
  %ct_start, %ct_t = wg.pull(%map, %ct) : f64, tensor<1000xf64>
  wg.yield(%ct_t)
}

// A branch takes the accumulator in and hands it back, so the side that reads nothing costs nothing.
// CHECK-LABEL: @branch
// CHECK:         wg.if(%c) : tensor<1000xf64> {
// CHECK-NEXT:      wg.update(%ct_array, %ct, %i, add=true)
// CHECK:         } {
// CHECK-NEXT:      wg.yield(%ct_array)
wg.func @branch(%c: i1, %i: i64, %ct_array: tensor<1000xf64>, %ct: f64) {
  %zero = wg.constant(value=0.0) : f64
  %map = wg.linear() : !wg.linear_map (%t: tensor<1000xf64>) {
    %r = wg.if(%c) : f64 {
      %read = wg.slice(%t, %i) : f64
      wg.yield(%read)
    } {
      wg.yield(%zero)
    }
    wg.yield(%t, %r)
  }
  %pulled = wg.pull(%map, %ct_array, %ct) : tensor<1000xf64>
  wg.yield(%pulled)
}

// A value that all the samples of a map share gets a sum over them, and the map stays parallel.
// CHECK-LABEL: @shared_by_samples
// CHECK:         wg.map({{.*}}, carried=1) : f64 (
// CHECK:           wg.chain
// CHECK-NEXT:      wg.accumulate
wg.func @shared_by_samples(%weights: tensor<1000xf64>, %ct: tensor<1000xf64>) {
  %n = wg.constant(value=1000) : i64
  %map = wg.linear() : !wg.linear_map (%t: f64) {
    %scaled = wg.map(%n, %weights) : tensor<1000xf64> (%i: i64, %w: f64) {
      %p = wg.chain(%t, %w) : f64
      wg.yield(%p)
    }
    wg.yield(%scaled)
  }
  %pulled = wg.pull(%map, %ct) : f64
  wg.yield(%pulled)
}
