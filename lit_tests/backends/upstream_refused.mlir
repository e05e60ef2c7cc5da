// What MLIR's own dialects cannot say is refused, with the reason.
// RUN: not wengert-opt %s -t upstream 2>&1 | filecheck %s --check-prefix=STAGE
// RUN: not wengert-opt %s -p bufferize -t upstream 2>&1 | filecheck %s --check-prefix=HOST

// STAGE:      wg.func cannot be written in MLIR's dialects: it is not of the loop stage
// STAGE-NEXT: Remedy: start from the text of f.ir(..., stage="loops")
// HOST:       loop.callback cannot be written in MLIR's dialects: it calls print in Python
wg.func @report(%x: tensor<3xf64>) {
  wg.host_call(%x, function="print")
  wg.yield()
}
