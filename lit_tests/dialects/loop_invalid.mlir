// Each verifier says what it expected and what it got.
// RUN: wengert-opt %s --split-input-file --verify-diagnostics | filecheck %s

// CHECK: expected a length and a result of type [i64, memref<?xf64>], got [i64, tensor<?xf64>]
wg.func @f(%n: i64) {
  %xs = loop.alloc(%n) : tensor<?xf64>
  wg.yield()
}

// -----

// CHECK: expected an operand of type [memref<?xf64>], got [f64]
wg.func @f(%x: f64) {
  loop.free(%x)
  wg.yield()
}

// -----

// CHECK: expected a place of type [memref<?xf32>, i64], got [memref<?xf64>, i64]
wg.func @f(%xs: memref<?xf64>, %i: i64) {
  %x = loop.load(%xs, %i) : f32
  wg.yield()
}

// -----

// CHECK: expected a place of type [memref<?xf64>, vector<4xi64>], got [memref<?xf64>, i64]
wg.func @f(%xs: memref<?xf64>, %i: i64) {
  %x = loop.load(%xs, %i) : vector<4xf64>
  wg.yield()
}

// -----

// CHECK: expected an operand count of 3, got 4
wg.func @f(%xs: memref<?xf64>, %i: vector<4xi64>, %x: vector<4xf64>, %mask: vector<4xi1>) {
  loop.store(%xs, %i, %x, %mask)
  wg.yield()
}

// -----

// CHECK: expected operands of one shape, or scalars, got [vector<4xf64>, vector<8xf64>]
wg.func @f(%a: vector<4xf64>, %b: vector<8xf64>) {
  %y = wg.add(%a, %b) : vector<4xf64>
  wg.yield()
}

// -----

// CHECK: expected a vector, got f64
wg.func @f(%x: f64) {
  %y = loop.across_lanes(%x, combiner="maximum") : f64
  wg.yield()
}

// -----

// CHECK: expected combiners among {{.*}}, got ('subtract',)
wg.func @f(%n: i64, %x: f64) {
  %y = loop.parallel(%n, %x, carried=1, combiners=["subtract"]) : f64 (%i: i64, %total: f64) {
    wg.yield(%total)
  }
  wg.yield()
}

// -----

// CHECK: expected a first carry of type i64, got f64
wg.func @f(%n: i64, %x: f64) {
  %y = loop.lanes(%n, %x, carried=1, width=4) : f64 (%i: i64, %last: f64) {
    wg.yield(%last)
  }
  wg.yield()
}

// -----

// CHECK: expected an operand count of 3, got 2
wg.func @f(%xs: memref<?xf64>, %n: i64) {
  loop.callback(%xs, %n, function="print", ranks=[2])
  wg.yield()
}
