// RUN: wengert-opt %s -p simplify | filecheck %s

// Each function here calls the one above it eight times, so inlining them all would make 4,096 sines.
// Inlining stops where the copies would be too large.
// CHECK:       wg.sin
// CHECK-LABEL: @root
// CHECK-NOT:     wg.sin
// CHECK:         wg.call

wg.func @leaf(%x: f64) {
  %y = wg.sin(%x) : f64
  wg.yield(%y)
}

wg.func @twig(%0: f64) {
  %1 = wg.call(%0, callee=@leaf) : f64
  %2 = wg.call(%1, callee=@leaf) : f64
  %3 = wg.call(%2, callee=@leaf) : f64
  %4 = wg.call(%3, callee=@leaf) : f64
  %5 = wg.call(%4, callee=@leaf) : f64
  %6 = wg.call(%5, callee=@leaf) : f64
  %7 = wg.call(%6, callee=@leaf) : f64
  %8 = wg.call(%7, callee=@leaf) : f64
  wg.yield(%8)
}

wg.func @branch(%0: f64) {
  %1 = wg.call(%0, callee=@twig) : f64
  %2 = wg.call(%1, callee=@twig) : f64
  %3 = wg.call(%2, callee=@twig) : f64
  %4 = wg.call(%3, callee=@twig) : f64
  %5 = wg.call(%4, callee=@twig) : f64
  %6 = wg.call(%5, callee=@twig) : f64
  %7 = wg.call(%6, callee=@twig) : f64
  %8 = wg.call(%7, callee=@twig) : f64
  wg.yield(%8)
}

wg.func @trunk(%0: f64) {
  %1 = wg.call(%0, callee=@branch) : f64
  %2 = wg.call(%1, callee=@branch) : f64
  %3 = wg.call(%2, callee=@branch) : f64
  %4 = wg.call(%3, callee=@branch) : f64
  %5 = wg.call(%4, callee=@branch) : f64
  %6 = wg.call(%5, callee=@branch) : f64
  %7 = wg.call(%6, callee=@branch) : f64
  %8 = wg.call(%7, callee=@branch) : f64
  wg.yield(%8)
}

wg.func @root(%0: f64) {
  %1 = wg.call(%0, callee=@trunk) : f64
  %2 = wg.call(%1, callee=@trunk) : f64
  %3 = wg.call(%2, callee=@trunk) : f64
  %4 = wg.call(%3, callee=@trunk) : f64
  %5 = wg.call(%4, callee=@trunk) : f64
  %6 = wg.call(%5, callee=@trunk) : f64
  %7 = wg.call(%6, callee=@trunk) : f64
  %8 = wg.call(%7, callee=@trunk) : f64
  wg.yield(%8)
}
