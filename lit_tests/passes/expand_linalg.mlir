// RUN: wengert-opt %s -p expand-linalg | filecheck %s

// A small matrix becomes scalars. Its pivot is chosen by selects, so nothing is indexed at run time.
// CHECK-LABEL: @small
// CHECK-NOT:     wg.for
// CHECK:         [[LARGER:%\w+]] = wg.less
// CHECK:         [[PIVOT:%\w+]] = wg.where([[LARGER]], %c1, %c0) : i64
// CHECK:         wg.divide
// CHECK:         wg.pack([[PIVOT]], %c1) : tensor<2xi64>
wg.func @small(%a: tensor<2x2xf64>) {
  %n = wg.constant(value=2) : i64
  %factors, %pivots, %singular = wg.lu(%a, %n) : tensor<2x2xf64>, tensor<2xi64>, i1
  wg.yield(%factors, %pivots)
}

// Where a singular matrix must raise, one whose factors are nearly singular is factorised again by LAPACK.
// CHECK-LABEL: @verdict
// CHECK:         wg.divide
// CHECK:         wg.if({{%\w+}}, rare=true)
// CHECK:           symbol="lapack_dgetrf"
wg.func @verdict(%a: tensor<2x2xf64>) {
  %n = wg.constant(value=2) : i64
  %factors, %pivots, %singular = wg.lu(%a, %n, verdict="numpy") : tensor<2x2xf64>, tensor<2xi64>, i1
  wg.yield(%factors, %singular)
}

// A medium one becomes loops, under a map over the right-hand sides.
// CHECK-LABEL: @medium
// CHECK:         wg.map
// CHECK:           wg.for({{.*}}reverse=true)
// CHECK:             wg.for
// CHECK:             wg.divide
wg.func @medium(%a: tensor<16x16xf64>, %b: tensor<16x100xf64>) {
  %x = wg.solve_triangular(%a, %b) : tensor<16x100xf64>
  wg.yield(%x)
}

// A large one goes to BLAS. A tangent is solved for again, with the chain rule's products, only if that gave a NaN.
// CHECK-LABEL: @large
// CHECK:         [[FAST:%\w+]] = wg.routine({{.*}}symbol="blas_dtrsm"
// CHECK:         wg.if({{%\w+}}, rare=true)
// CHECK:           wg.chain
// CHECK:         } {
// CHECK-NEXT:      wg.yield([[FAST]])
wg.func @large(%a: tensor<64x64xf64>, %tangents: tensor<64x3xf64>) {
  %x = wg.solve_triangular(%a, %tangents, lower=true, chain=true) : tensor<64x3xf64>
  wg.yield(%x)
}

// Eigenvalues always come from LAPACK, which is first asked how much room it needs.
// CHECK-LABEL: @spectral
// CHECK-COUNT-2: symbol="lapack_dsyevd"
wg.func @spectral(%a: tensor<2x2xf32>) {
  %n = wg.constant(value=2) : i64
  %values, %failed = wg.eigh(%a, %n) : tensor<2xf32>, i1
  wg.yield(%values)
}
