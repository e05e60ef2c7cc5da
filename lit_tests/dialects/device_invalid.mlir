// Each verifier says what it expected and what it got.
// RUN: wengert-opt %s --split-input-file --verify-diagnostics | filecheck %s

// CHECK: expected a kernel that takes [i64, f32], got [i64, f64]
wg.func @kernel(%i: i64, %x: f64) {
  wg.yield()
}
wg.func @f(%n: i64, %x: f32) {
  device.launch(%n, %n, %x, callee=@kernel)
  wg.yield()
}

// -----

// CHECK: expected whole teams of 1 or a warp, got 32
wg.func @kernel(%i: i64) {
  wg.yield()
}
wg.func @f(%n: i64) {
  device.launch(%n, %n, callee=@kernel, threads=48, team=32)
  wg.yield()
}

// -----

// CHECK: expected a combiner among ('accumulate',), got maximum
wg.func @f(%xs: memref<?xf64>, %i: i64, %x: f64) {
  device.combine(%xs, %i, %x, combiner="maximum")
  wg.yield()
}

// -----

// CHECK: expected an address of type i64, got f64
wg.func @f(%x: f64) {
  %xs = device.adopt(%x) : memref<?xf64>
  wg.yield()
}
