// RUN: wengert-opt %s -p expand-lines | filecheck %s

// Each line is sorted in place by NumPy's routine for its dtype.
// CHECK-LABEL: @integers
// CHECK:         wg.map(
// CHECK:           wg.c_routine({{.*}}symbol="numpy.sort.int32"{{.*}}written=[0]
wg.func @integers(%x: tensor<3x100xi32>) {
  %y = wg.sort(%x) : tensor<3x100xi32>
  wg.yield(%y)
}

// An order takes a pass for each 32 bits of the keys. It sorts words that hold a digit and a place.
// CHECK-LABEL: @order
// CHECK:         [[TWO:%\w+]] = wg.constant(value=2) : i64
// CHECK:         wg.for([[TWO]]
// CHECK:           wg.c_routine({{.*}}symbol="numpy.sort.uint64"
wg.func @order(%x: tensor<100xf64>) {
  %y = wg.sort(%x, order=true) : tensor<100xi64>
  wg.yield(%y)
}

// Lines are transformed in blocks, which share a plan.
// CHECK-LABEL: @transform
// CHECK:         wg.map(
// CHECK:           wg.c_routine({{.*}}symbol="numpy.fft.rfft_n_even.float64"{{.*}} : tensor<4x513x2xf64>
wg.func @transform(%x: tensor<32x1024xf64>) {
  %y = wg.fourier(%x, points=1024, real=true) : tensor<32x513x2xf64>
  wg.yield(%y)
}

// Columns are not transposed, since the routine takes strides. Here eight blocks leave one over.
// CHECK-LABEL: @columns
// CHECK:         wg.map(
// CHECK:           wg.c_routine({{.*}} : tensor<256x16x2xf64>
// CHECK:         wg.c_routine({{.*}} : tensor<256x1x2xf64>
wg.func @columns(%x: tensor<256x129x2xf64>) {
  %y = wg.fourier(%x, points=256, columns=true) : tensor<256x129x2xf64>
  wg.yield(%y)
}
