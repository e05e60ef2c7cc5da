// RUN: not wengert-opt %s -p unbatch 2>&1 | filecheck %s

// The error names the op that first mixed the samples, and not the one that returns the mixture.
// CHECK:      the samples must not mix, but this reduces over the batch axis
// CHECK-NEXT: File "model.py", line 7
// CHECK:      Remedy:
wg.func @centred(%n: i64, %xs: tensor<?xf64>) {
  %f = wg.vectorized(%n, %xs, in_axes=[0]) : !wg.sample_function (%count: i64, %batch: tensor<?xf64>) {
    %total = wg.reduce(%batch, axes=[0]) : f64 loc("model.py":7:13)
    %centred = wg.subtract(%batch, %total) : tensor<?xf64> loc("model.py":8:12)
    wg.yield(%centred)
  }
  %ys = wg.map(%n, %xs) : tensor<?xf64> (%i: i64, %x: f64) {
    %y = wg.sample(%f, %i, %x) : f64
    wg.yield(%y)
  }
  wg.yield(%ys)
}
