// The shape of the CUDA that is generated, and of the Python that launches it.
// RUN: wengert-opt %s -p gpu-fuse,gpu-bufferize,outline-kernels -t cuda | filecheck %s

// An iteration is a device function. Its kernel strides over the grid, and a block combines its threads' totals.
// CHECK:      DEVICE void [[ITERATION:normalise\w+]](i64 i_1, f64 [[TOTAL:\w+]], f64* x_1, f64& result_1) {
// CHECK-NEXT:   f64 const [[X:\w+]] = x_1[i_1];
// CHECK-NEXT:   = [[TOTAL]] + [[X]];
// CHECK:      extern "C" __global__ void __launch_bounds__(64) [[SUM:\w+]](i64 count, f64* partials_1, f64* x_1) {
// CHECK:        for (i64 first = (i64)blockIdx.x * 64; first < count; first += (i64)gridDim.x * 64) {
// CHECK-NEXT:     const i64 iteration = first + threadIdx.x;
// CHECK-NEXT:     if (iteration < count) [[ITERATION]](iteration,
// CHECK:        wg::store_block_total<64, f64>(partials_1,
// CHECK:      def main(call, x_1):
// CHECK-NEXT:     call.alloc(c16_1, np.float64)
// CHECK-NEXT:     call.launch([[SUM]], c1000_1, c16_1,
// CHECK-NOT:      call.fetch
// CHECK:          return [y_1]
wg.func @normalise(%x: tensor<1000xf64>) {
  %sum = wg.reduce(%x, axes=[0]) : f64
  %scale = wg.exp(%sum) : f64
  %y = wg.divide(%x, %scale) : tensor<1000xf64>
  wg.yield(%y)
}

// A warp shares out a row and totals it by shuffles. One of its threads stores.
// CHECK:        for (i64 [[I:\w+]] = threadIdx.x % 32; [[I]] < 100ll; [[I]] += 32) {
// CHECK:        wg::warp_total(
// CHECK:        if (threadIdx.x % 32 == 0) sums_1[i_1] =
// CHECK:        const i64 iteration = first + threadIdx.x / 32;
wg.func @row_sums(%a: tensor<500x100xf64>) {
  %sums = wg.reduce(%a, axes=[1]) : tensor<500xf64>
  wg.yield(%sums)
}

// The host's loop waits once on each iteration.
// CHECK:      def main(call, x_1, limit_1, half_1):
// CHECK:          for i_1 in map(np.int64, range(limit_1)):
// CHECK-NEXT:         if not go_1:
// CHECK-NEXT:             break
// CHECK:              [[MORE:\w+]] = call.fetch(
// CHECK-NEXT:         go_1, v_1 = [[MORE]], next_1
wg.func @shrink(%x: tensor<1000xf64>, %limit: i64, %half: f64) {
  %true = wg.constant(value=true) : i1
  %_, %y = wg.while(%limit, %true, %x, carried=2) : i1, tensor<1000xf64> (%i: i64, %go: i1, %v: tensor<1000xf64>) {
    %next = wg.multiply(%v, %half) : tensor<1000xf64>
    %sum = wg.reduce(%next, axes=[0]) : f64
    %more = wg.less(%half, %sum) : i1
    wg.yield(%more, %next)
  }
  wg.yield(%y)
}

// A sample's rows come and go through shared memory, outside the test of its iteration. A check reports its details.
// CHECK:        f64 const a_1 = z_1[0];
// CHECK:        if (!ok_1) return wg::fail(thread, 0, a_1);
// CHECK:      __global__ {{.*}} wg::Status* status, u64 launch) {
// CHECK-NEXT:   if (wg::follows_failure(status, launch)) return;
// CHECK-NEXT:   __shared__ u64 tile[192];
// CHECK:          wg::load_rows<64>(row_1, z_1 + first * 2,
// CHECK:          if (iteration < count) {{\w+}}({status, launch, iteration}, iteration, row_1, row_2);
// CHECK-NEXT:     wg::store_rows<64>(row_2, ys_1 + first * 2,
wg.func @rows(%z: tensor<1000x2xf64>) {
  %n = wg.constant(value=1000) : i64
  %zero = wg.constant(value=0) : i64
  %one = wg.constant(value=1) : i64
  %nought = wg.constant(value=0.0) : f64
  %ys = wg.map(%n, %z) : tensor<1000x2xf64> (%i: i64, %row: tensor<2xf64>) {
    %a = wg.slice(%row, %zero) : f64
    %b = wg.slice(%row, %one) : f64
    %ok = wg.less(%nought, %a) : i1
    wg.check(%ok, %a, error="ValueError")
    %root = wg.sqrt(%a) : f64
    %y = wg.pack(%b, %root) : tensor<2xf64>
    wg.yield(%y)
  }
  wg.yield(%ys)
}
