// `-t upstream` writes the loop stage in MLIR's own dialects.
// RUN: wengert-opt %s -t upstream | filecheck %s

// A table is a global. Integers are signless, so the op says how to read them.
// CHECK:       memref.global "private" constant @table.0 : memref<2xf32> = dense<[1.5e+00, 0xFF800000]>
// CHECK-LABEL: func.func private @look_up(%k_0: i8) -> (f32)
// CHECK:         arith.extui %k_0 : i8 to i64
wg.func @look_up(%k: ui8) {
  %table = loop.table(contents=[1.5, -inf]) : memref<?xf32>
  %at = wg.convert(%k) : i64
  %x = loop.load(%table, %at) : f32
  wg.yield(%x)
}

// CHECK-LABEL: func.func @checked_call
// CHECK-NEXT:    cf.assert %holds_1, "IndexError"
// CHECK-NEXT:    [[X:%\w+]] = func.call @look_up(%k_0) : (i8) -> (f32)
// CHECK-NEXT:    math.sin [[X]] : f32
wg.func @checked_call(%k: ui8, %holds: i1) {
  wg.check(%holds, error="IndexError")
  %x = wg.call(%k, callee=@look_up) : f32
  %y = wg.sin(%x) : f32
  wg.yield(%y)
}

// MLIR leaves a division by zero undefined, and NumPy does not.
// CHECK-LABEL: func.func @quotient
// CHECK:         [[SAFE:%\w+]] = arith.select {{.*}}, %b_1 : i64
// CHECK:         arith.floordivsi %a_0, [[SAFE]] : i64
wg.func @quotient(%a: i64, %b: i64) {
  %q = wg.floor_divide(%a, %b) : i64
  wg.yield(%q)
}

// A `while` carries its index, and stops at its count.
// CHECK-LABEL: func.func @halve
// CHECK:         scf.while ([[I:%\w+]] = {{.*}}) : (i64, i1, f64) -> (i64, i1, f64)
// CHECK-NEXT:      arith.cmpi slt, [[I]], %n_0
// CHECK:           scf.condition
// CHECK:           arith.divf
wg.func @halve(%n: i64, %go: i1, %x: f64, %by: f64) {
  %stopped, %last = wg.while(%n, %go, %x, carried=2) : i1, f64 (%i: i64, %going: i1, %y: f64) {
    %next = wg.divide(%y, %by) : f64
    %more = wg.less(%by, %next) : i1
    wg.yield(%more, %next)
  }
  wg.yield(%last)
}

// Lanes are a loop over vectors. The last may be partial, so its accesses are masked, and its spare lanes repeat.
// CHECK-LABEL: func.func @permute
// CHECK:         scf.for
// CHECK:           [[PRESENT:%\w+]] = arith.cmpi sle, {{.*}} : vector<4xi64>
// CHECK:           [[LOADED:%\w+]] = vector.maskedload %ks_1[{{.*}}], [[PRESENT]]
// CHECK:           [[K:%\w+]] = arith.select [[PRESENT]], [[LOADED]]
// CHECK:           [[X:%\w+]] = vector.gather %xs_2[{{.*}}] {{\[}}[[K]]]
// CHECK:           vector.maskedstore %ys_3[{{.*}}], [[PRESENT]], [[X]]
wg.func @permute(%n: i64, %ks: memref<?xi64>, %xs: memref<?xf64>, %ys: memref<?xf64>) {
  %one = wg.constant(value=1) : i64
  %final = loop.lanes(%n, %n, carried=1, width=4) : i64 (%first: i64, %last: i64) {
    %k = loop.load(%ks, %first, %one, %last, strided=true) : vector<4xi64>
    %x = loop.load(%xs, %k) : vector<4xf64>
    loop.store(%ys, %first, %one, %last, %x, strided=true)
    wg.yield(%last)
  }
  wg.yield()
}

// Tasks are `scf.parallel`, and BLAS's product is three loops.
// CHECK-LABEL: func.func @products
// CHECK:         scf.parallel
// CHECK:           scf.for
// CHECK:             scf.for
// CHECK:               [[SUM:%\w+]] = scf.for {{.*}} iter_args
// CHECK:               memref.store [[SUM]], %c_3
wg.func @products(%n: i64, %a: memref<?xf64>, %b: memref<?xf64>, %c: memref<?xf64>) {
  loop.tasks(%n) (%at: i64) {
    loop.gemm(%n, %n, %n, %a, %at, %n, %b, %at, %n, %c, %at, %n)
    wg.yield()
  }
  wg.yield()
}
