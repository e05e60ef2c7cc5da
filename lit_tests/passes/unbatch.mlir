// RUN: wengert-opt %s -p unbatch | filecheck %s

// The batch is followed through a product and a transpose. A sample has no such axis, wherever it was.
// CHECK-LABEL: @layer
// CHECK-NOT:     wg.vectorized
// CHECK:         wg.map(%n, %xs)
// CHECK:           wg.dot({{.*}}, %w, spec="i,ij->j") : tensor<3xf64>
// CHECK:           wg.tanh({{.*}}) : tensor<3xf64>
// CHECK:           wg.reduce({{.*}}, axes=[0]) : f64
wg.func @layer(%n: i64, %xs: tensor<?x3xf64>, %w: tensor<3x3xf64>) {
  %f = wg.vectorized(%n, %xs, in_axes=[0]) : !wg.sample_function (%count: i64, %batch: tensor<?x3xf64>) {
    %h = wg.dot(%batch, %w, spec="bi,ij->bj") : tensor<?x3xf64>
    %turned = wg.transpose(%h, order=[1, 0]) : tensor<3x?xf64>
    %active = wg.tanh(%turned) : tensor<3x?xf64>
    %sums = wg.reduce(%active, axes=[0]) : tensor<?xf64>
    wg.yield(%sums)
  }
  %ys = wg.map(%n, %xs) : tensor<?xf64> (%i: i64, %x: tensor<3xf64>) {
    %y = wg.sample(%f, %i, %x) : f64
    wg.yield(%y)
  }
  wg.yield(%ys)
}

// What depends on no sample is computed once, outside. Where it meets the batch, each sample reads its own part.
// The batch's length is still that of the whole.
// CHECK-LABEL: @shared
// CHECK:         %total = wg.reduce(%weights, axes=[0]) : f64
// CHECK:         wg.convert(%n) : f64
// CHECK:         wg.map(%n, %xs) : tensor<?xf64> (%i: i64,
// CHECK:           wg.slice(%weights, %i) : f64
wg.func @shared(%n: i64, %xs: tensor<?xf64>, %weights: tensor<?xf64>) {
  %f = wg.vectorized(%n, %xs, in_axes=[0]) : !wg.sample_function (%count: i64, %batch: tensor<?xf64>) {
    %total = wg.reduce(%weights, axes=[0]) : f64
    %length = wg.convert(%count) : f64
    %mean = wg.divide(%total, %length) : f64
    %weighted = wg.multiply(%batch, %weights) : tensor<?xf64>
    %scaled = wg.divide(%weighted, %mean) : tensor<?xf64>
    wg.yield(%scaled)
  }
  %ys = wg.map(%n, %xs) : tensor<?xf64> (%i: i64, %x: f64) {
    %y = wg.sample(%f, %i, %x) : f64
    wg.yield(%y)
  }
  wg.yield(%ys)
}

// A carry that starts out shared becomes a batch. A check may look at all the samples, since it runs before the map.
// CHECK-LABEL: @carries_and_checks
// CHECK:         wg.reduce(%xs, combiner="minimum", axes=[0]) : f64
// CHECK:         wg.check
// CHECK-NOT:     wg.for
// CHECK:         wg.map
// CHECK:           wg.for(%steps, {{.*}}, carried=1) : tensor<1xf64>
// CHECK-NOT:     wg.check
wg.func @carries_and_checks(%n: i64, %xs: tensor<?xf64>, %steps: i64) {
  %f = wg.vectorized(%n, %xs, in_axes=[0]) : !wg.sample_function (%count: i64, %batch: tensor<?xf64>) {
    %zero = wg.constant(value=0.0) : f64
    %least = wg.reduce(%batch, combiner="minimum", axes=[0]) : f64
    %positive = wg.less(%zero, %least) : i1
    wg.check(%positive, error="AssertionError")
    %zeros = wg.broadcast(%zero, %count) : tensor<?xf64>
    %last = wg.for(%steps, %zeros, carried=1) : tensor<?xf64> (%j: i64, %total: tensor<?xf64>) {
      %next = wg.add(%total, %batch) : tensor<?xf64>
      wg.yield(%next)
    }
    wg.yield(%last)
  }
  %ys = wg.map(%n, %xs) : tensor<?xf64> (%i: i64, %x: f64) {
    %y = wg.sample(%f, %i, %x) : f64
    wg.yield(%y)
  }
  wg.yield(%ys)
}
