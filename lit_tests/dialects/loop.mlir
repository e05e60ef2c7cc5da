// The loop dialect by example. The text that is printed parses back to itself.
// RUN: wengert-opt %s > %t.mlir
// RUN: wengert-opt %t.mlir | diff %t.mlir -
// RUN: filecheck %s --input-file %t.mlir

// Memory is flat. Offsets and lengths count elements.
// CHECK-LABEL: @memory
// CHECK:         loop.table(contents=[1.5, -2.0]) : memref<?xf64>
wg.func @memory(%n: i64, %longer: i64, %i: i64) {
  %table = loop.table(contents=[1.5, -2.0]) : memref<?xf64>
  %small = loop.alloc(%n) : memref<?xf64>
  %large = loop.grow(%small, %n, %longer) : memref<?xf64>
  %x = loop.load(%table, %i) : f64
  loop.store(%large, %i, %x)
  loop.free(%large)
  wg.yield()
}

// The lanes of an access have an offset each, or a stride from one offset. A mask says which take part.
// CHECK-LABEL: @lanes
// CHECK:         loop.store(%xs, %first, %one, %last, %mask, %y, strided=true, masked=true)
wg.func @lanes(%n: i64, %xs: memref<?xf64>, %stride: i64, %a: f64) {
  %one = wg.constant(value=1) : i64
  %final = loop.lanes(%n, %n, carried=1, width=4) : i64 (%first: i64, %last: i64) {
    %lane = loop.lane_index() : vector<4xi64>
    %mask = wg.less_equal(%lane, %last) : vector<4xi1>
    %x = loop.load(%xs, %lane) : vector<4xf64>
    %apart = loop.load(%xs, %first, %stride, %last, strided=true) : vector<4xf64>
    %wide = loop.splat(%a) : vector<4xf64>
    %y = loop.fma(%x, %wide, %a) : vector<4xf64>
    %bits = loop.bitcast(%y) : vector<4xui64>
    %top = loop.across_lanes(%y, combiner="maximum") : f64
    loop.store(%xs, %first, %one, %last, %mask, %y, strided=true, masked=true)
    wg.yield(%last)
  }
  wg.yield()
}

// Tasks go to the thread pool. The iterations of a parallel loop may go to lanes.
// CHECK-LABEL: @parallelism
// CHECK:         loop.parallel(%n, %start, carried=1, combiners=["maximum"]) : f64 (%i: i64, %top: f64) {
wg.func @parallelism(%n: i64, %xs: memref<?xf64>, %tops: memref<?xf64>, %start: f64) {
  loop.tasks(%n) (%task: i64) {
    %largest = loop.parallel(%n, %start, carried=1, combiners=["maximum"]) : f64 (%i: i64, %top: f64) {
      %x = loop.load(%xs, %i) : f64
      %next = wg.maximum(%top, %x) : f64
      wg.yield(%next)
    }
    loop.store(%tops, %task, %largest)
    wg.yield()
  }
  wg.yield()
}

// Calls out of the generated code: to the C library, to BLAS and to Python.
// CHECK-LABEL: @calls_out
// CHECK:         loop.callback(%x, %c, %n, function="print", ranks=[0, 1])
wg.func @calls_out(%x: f64, %n: i64, %at: i64, %a: memref<?xf64>, %b: memref<?xf64>, %c: memref<?xf64>) {
  %y = loop.libm(%x, function="erf") : f64
  loop.gemm(%n, %n, %n, %a, %at, %n, %b, %at, %n, %c, %at, %n, transposed=[false, true])
  loop.c_call(%c, %x, symbol="cbrt", steps=50, arguments=[0], returns=true)
  loop.fortran(%n, %x, %c, %at, symbol="blas_dscal", steps=100)
  loop.callback(%x, %c, %n, function="print", ranks=[0, 1])
  %found, %length = loop.callback(%x, function="search", ranks=[0], shapes=[[none]]) : memref<?xi64>, i64
  wg.yield()
}
