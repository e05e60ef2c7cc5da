// Text that is not valid IR gets a diagnostic. Any other exception would end the run, and fail this test.
// RUN: wengert-opt %s --split-input-file --parsing-diagnostics --verify-diagnostics | filecheck %s

// CHECK: wg.sine is not registered
wg.func @f(%x: f64) {
  %y = wg.sine(%x) : f64
  wg.yield()
}

// -----

// CHECK: expected a value that is defined above
wg.func @f(%x: f64) {
  %y = wg.add(%x, %later) : f64
  %later = wg.sin(%x) : f64
  wg.yield()
}

// -----

// CHECK: a parameter of wg.reduce, or an operand
wg.func @f(%x: tensor<3xf64>) {
  %y = wg.reduce(%x, axis=0) : f64
  wg.yield()
}

// -----

// CHECK: malformed operands or parameters
wg.func @f(%x: tensor<3xf64>) {
  %y = wg.reduce(%x, axes=0) : f64
  wg.yield()
}

// -----

// CHECK: expected a value that fits the constant's type
wg.func @f(%x: f64) {
  %y = wg.constant(value=[1.0, 2.0]) : tensor<3xf64>
  wg.yield()
}

// -----

// CHECK: expected a type like {{.*}}, got f16
wg.func @f(%x: f16) {
  %y = wg.sin(%x) : f16
  wg.yield()
}

// -----

// CHECK: expected a type like {{.*}}, got memref<3xf64>
wg.func @f(%xs: memref<3xf64>) {
  loop.free(%xs)
  wg.yield()
}

// -----

// CHECK: expected a callee that is defined above
wg.func @f(%x: f64) {
  wg.call(%x, callee=@f)
  wg.yield()
}

// -----

// CHECK: expected wg.yield at the end of its region, got an op after it
wg.func @f(%x: f64) {
  wg.yield(%x)
  wg.yield()
}

// -----

// CHECK: wg.sin terminates block
wg.func @f(%x: f64) {
  %y = wg.sin(%x) : f64
}

// -----

// CHECK: expected only functions in a module, got wg.constant
%one = wg.constant(value=1.0) : f64

// -----

// CHECK: expected functions only at the top of a module, got a nested @g
wg.func @f(%x: f64) {
  wg.func @g {
    wg.yield()
  }
  wg.yield()
}

// -----

// CHECK: expected one function of each name, got a second @f
wg.func @f {
  wg.yield()
}
wg.func @f {
  wg.yield()
}

// -----

// CHECK: expected a #wg.parameter among ['axis', 'likely'], got axis = 0 : i64
wg.func @f(%xs: tensor<?xf64>) {
  %n = "wg.dim"(%xs) <{axis = 0}> : (tensor<?xf64>) -> i64
  wg.yield()
}

// -----

// CHECK: expected the properties ['sym_name'], got []
"wg.func"() ({
  wg.yield()
}) : () -> ()
