// A mistake ends the tool with a message and a failing status, and with a traceback only on request.

// RUN: not wengert-opt %s -p simplify,unheard-of 2>&1 | filecheck %s --check-prefixes=CHECK,PASS
// RUN: not wengert-opt %s -p 'simplify{' 2>&1 | filecheck %s --check-prefixes=CHECK,PIPELINE
// RUN: not wengert-opt %t.missing.mlir 2>&1 | filecheck %s --check-prefixes=CHECK,FILE
// RUN: not wengert-opt %s -p bufferize 2>&1 | filecheck %s --check-prefixes=CHECK,STAGE
// RUN: not wengert-opt %s -p transpose 2>&1 | filecheck %s --check-prefixes=CHECK,FAILURE
// RUN: not wengert-opt %s -p transpose --traceback 2>&1 | filecheck %s --check-prefix=TRACEBACK

// CHECK-NOT: Traceback
// PASS:      wengert-opt: Unrecognized passes: ['unheard-of']
// PIPELINE:  wengert-opt: Error parsing pass pipeline
// FILE:      wengert-opt: {{.*}}No such file
// STAGE:     wengert-opt: wg.sin on tensors cannot be bufferized
// STAGE:     run the fuse pass first
// FAILURE:   wengert-opt: transpose failed on @too_many_cotangents
// TRACEBACK: Traceback

wg.func @unfused(%x: tensor<100xf64>) {
  %y = wg.sin(%x) : tensor<100xf64>
  wg.yield(%y)
}

wg.func @too_many_cotangents(%ct: f64) {
  %map = wg.linear() : !wg.linear_map (%t: f64) {
    wg.yield(%t)
  }
  %pulled = wg.pull(%map, %ct, %ct) : f64
  wg.yield(%pulled)
}
