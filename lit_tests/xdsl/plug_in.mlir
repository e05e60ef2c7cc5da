// Once Wengert is installed, xDSL's own tool finds its dialects, and loads them beside the stock ones.
// REQUIRES: entry-point
// RUN: xdsl-opt %s -p canonicalize,cse | filecheck %s

// CHECK-LABEL: wg.func @ours
// CHECK-NEXT:    %a = device.address(%xs)
// CHECK-NEXT:    wg.yield(%a, %a)
wg.func @ours(%xs: memref<?xf64>, %i: i64) {
  %a = device.address(%xs) : i64
  %b = device.address(%xs) : i64
  %unused = loop.load(%xs, %i) : f64
  wg.yield(%a, %b)
}

// CHECK-LABEL: func.func @stock
// CHECK-NEXT:    gpu.barrier
func.func @stock() {
  "gpu.barrier"() : () -> ()
  func.return
}
