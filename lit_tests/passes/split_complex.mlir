// RUN: wengert-opt %s -p split-complex | filecheck %s

// Python's side of the function has a last axis of 2. Inside, the parts are tensors of their own.
// CHECK-LABEL: @boundary(%z: tensor<3x2xf64>)
// CHECK:         %z_re = wg.slice(%z, %c0, %c0, steps=[1, none]) : tensor<3xf64>
// CHECK:         %z_im = wg.slice(%z, %c0, %c1, steps=[1, none]) : tensor<3xf64>
// CHECK:         wg.negative(%z_im)
// CHECK:         wg.concatenate({{.*}}, axis=1) : tensor<3x2xf64>
wg.func @boundary(%z: tensor<3xcomplex<f64>>) {
  %0 = wg.real(%z) : tensor<3xf64>
  %1 = wg.imag(%z) : tensor<3xf64>
  %2 = wg.negative(%1) : tensor<3xf64>
  %3 = wg.complex(%0, %2) : tensor<3xcomplex<f64>>
  wg.yield(%3)
}

// A real matrix takes two products, not four, and a phase takes no exponential.
// CHECK-LABEL: @known_zeros
// CHECK-NOT:     wg.exp
// CHECK-COUNT-2: wg.dot
// CHECK-NOT:     wg.dot
// CHECK:         wg.yield
wg.func @known_zeros(%a: tensor<3x3xf64>, %x: tensor<3xf64>) {
  %i = wg.constant(value=[0.0, 1.0]) : complex<f64>
  %0 = wg.convert(%x) : tensor<3xcomplex<f64>>
  %1 = wg.multiply(%i, %0) : tensor<3xcomplex<f64>>
  %2 = wg.exp(%1) : tensor<3xcomplex<f64>>
  %3 = wg.convert(%a) : tensor<3x3xcomplex<f64>>
  %4 = wg.dot(%3, %2, spec="ij,j->i") : tensor<3xcomplex<f64>>
  wg.yield(%4)
}

// Regions take the parts side by side.
// CHECK-LABEL: @carries
// CHECK:         wg.for(%n, %z_re, %z_im, carried=2) : f64, f64 (%i: i64, %w_re: f64, %w_im: f64)
wg.func @carries(%n: i64, %z: complex<f64>) {
  %0 = wg.for(%n, %z, carried=1) : complex<f64> (%i: i64, %w: complex<f64>) {
    %1 = wg.square(%w) : complex<f64>
    wg.yield(%1)
  }
  wg.yield(%0)
}

// Under a derivative, a function brings its holomorphic derivative as a custom rule, and marks its branch cut.
// CHECK-LABEL: @derivatives
// CHECK:         wg.jvp(%z_re, %z_im, %dz_re, %dz_im) : f64, f64, f64, f64
// CHECK:           %[[RE:.*]] = wg.singular_where({{.*}}, %w_re)
// CHECK:           %[[IM:.*]] = wg.singular_where({{.*}}, %w_im)
// CHECK:           wg.custom(%[[RE]], %[[IM]]) : f64, f64
// CHECK:             wg.chain
wg.func @derivatives(%z: complex<f64>, %dz: complex<f64>) {
  %y, %dy = wg.jvp(%z, %dz) : complex<f64>, complex<f64> (%w: complex<f64>) {
    %0 = wg.sqrt(%w) : complex<f64>
    wg.yield(%0)
  }
  wg.yield(%dy)
}
