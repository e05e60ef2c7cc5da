// Each verifier says what it expected and what it got.
// RUN: wengert-opt %s --split-input-file --verify-diagnostics | filecheck %s

// CHECK: expected operands of one dtype, got [f64, i64]
wg.func @f(%x: f64, %n: i64) {
  %y = wg.add(%x, %n) : f64
  wg.yield()
}

// -----

// CHECK: expected operands of one shape, or scalars, got [tensor<2xf64>, tensor<3xf64>]
wg.func @f(%a: tensor<2xf64>, %b: tensor<3xf64>) {
  %y = wg.add(%a, %b) : tensor<2xf64>
  wg.yield()
}

// -----

// CHECK: expected a dtype of kind 'fc', got i64
wg.func @f(%n: i64) {
  %y = wg.sin(%n) : i64
  wg.yield()
}

// -----

// CHECK: expected the result type i1, got f64
wg.func @f(%x: f64) {
  %y = wg.less(%x, %x) : f64
  wg.yield()
}

// -----

// CHECK: expected an axis of tensor<3xf64>, got 1
wg.func @f(%x: tensor<3xf64>) {
  %n = wg.dim(%x, axis=1) : i64
  wg.yield()
}

// -----

// CHECK: expected run-time lengths [i64], got []
wg.func @f(%x: f64) {
  %y = wg.broadcast(%x) : tensor<?xf64>
  wg.yield()
}

// -----

// CHECK: expected an element count of 6, got 4
wg.func @f(%x: tensor<2x3xf64>) {
  %y = wg.reshape(%x) : tensor<4xf64>
  wg.yield()
}

// -----

// CHECK: expected a permutation of [0, 1], got [0, 0]
wg.func @f(%x: tensor<2x2xf64>) {
  %y = wg.transpose(%x, order=[0, 0]) : tensor<2x2xf64>
  wg.yield()
}

// -----

// CHECK: expected a total length of 5, got 4
wg.func @f(%x: tensor<2xf64>) {
  %y = wg.concatenate(%x, %x) : tensor<5xf64>
  wg.yield()
}

// -----

// CHECK: expected starts of type [i64, i64], got [i64, f64]
wg.func @f(%m: tensor<2x2xf64>, %i: i64, %x: f64) {
  %y = wg.update(%m, %x, %i, %x) : tensor<2x2xf64>
  wg.yield()
}

// -----

// CHECK: expected elements of type tensor<7x5xf64>, got tensor<7xf64>
wg.func @f(%m: tensor<4x5xf64>, %indices: tensor<7xi64>) {
  %y = wg.gather(%m, %indices) : tensor<7xf64>
  wg.yield()
}

// -----

// CHECK: expected the parameters ['axes'], got []
wg.func @f(%x: tensor<3xf64>) {
  %y = wg.reduce(%x) : f64
  wg.yield()
}

// -----

// CHECK: expected matching lengths for 'j', got [5, 4]
wg.func @f(%m: tensor<4x5xf64>, %v: tensor<4xf64>) {
  %y = wg.dot(%m, %v, spec="ij,j->i") : tensor<4xf64>
  wg.yield()
}

// -----

// CHECK: expected a branch that yields [f64], got [i1]
wg.func @f(%c: i1, %x: f64) {
  %y = wg.if(%c) : f64 {
    wg.yield(%x)
  } {
    wg.yield(%c)
  }
  wg.yield()
}

// -----

// CHECK: expected a carry that keeps the type [f64, f64, f64, f64], got [f64, f64, i64, f64]
wg.func @f(%n: i64, %x: f64) {
  %y = wg.for(%n, %x, carried=1) : f64 (%i: i64, %state: f64) {
    wg.yield(%i)
  }
  wg.yield()
}

// -----

// CHECK: expected a first carry of type i1, got f64
wg.func @f(%n: i64, %x: f64) {
  %y = wg.while(%n, %x, carried=1) : f64 (%i: i64, %state: f64) {
    wg.yield(%state)
  }
  wg.yield()
}

// -----

// CHECK: expected a row of type tensor<5xf64>, got f64
wg.func @f(%n: i64, %m: tensor<4x5xf64>) {
  wg.map(%n, %m) (%i: i64, %row: f64) {
    wg.yield()
  }
  wg.yield()
}

// -----

// CHECK: expected a condition of dtype bool, got float64
wg.func @f(%x: f64) {
  wg.check(%x, error="ValueError")
  wg.yield()
}

// -----

// CHECK: expected operands of type [f64, f64], got [f64]
wg.func @f(%x: f64) {
  %y, %dy = wg.jvp(%x) : f64, f64 (%v: f64) {
    wg.yield(%v)
  }
  wg.yield()
}

// -----

// CHECK: expected a first operand of type !wg.linear_map, got f64
wg.func @f(%x: f64) {
  %y = wg.pull(%x, %x) : f64
  wg.yield()
}

// -----

// CHECK: expected operands of type [f64], got [i64]
wg.func @g(%x: f64) {
  wg.yield()
}
wg.func @f(%n: i64) {
  wg.call(%n, callee=@g)
  wg.yield()
}
