// The tensor dialect by example. Each op is `results = name(operands, parameters) : types regions`, and the text
// that is printed parses back to itself.
// RUN: wengert-opt %s > %t.mlir
// RUN: wengert-opt %t.mlir | diff %t.mlir -
// RUN: filecheck %s --input-file %t.mlir

// A constant keeps every bit, and a scalar may stand beside any tensor.
// CHECK-LABEL: @elementwise
// CHECK:         wg.constant(value=[-0.0, inf, -inf, nan, 5.0e-324, 0.1]) : tensor<6xf64>
// CHECK:         wg.constant(value=18446744073709551615) : ui64
wg.func @elementwise(%x: tensor<6xf64>, %limit: f64) {
  %special = wg.constant(value=[-0.0, inf, -inf, nan, 5.0e-324, 0.1]) : tensor<6xf64>
  %largest = wg.constant(value=18446744073709551615) : ui64
  %small = wg.less(%x, %limit) : tensor<6xi1>
  %chosen = wg.where(%small, %x, %special) : tensor<6xf64>
  %narrow = wg.convert(%chosen) : tensor<6xf32>
  wg.yield(%narrow)
}

// A complex constant is written as its two parts.
// CHECK-LABEL: @parts
// CHECK:         wg.constant(value=[-0.0, 1.0]) : complex<f32>
wg.func @parts(%z: tensor<2xcomplex<f32>>) {
  %i = wg.constant(value=[-0.0, 1.0]) : complex<f32>
  %re = wg.real(%z) : tensor<2xf32>
  %im = wg.imag(%i) : f32
  %joined = wg.complex(%re, %im) : tensor<2xcomplex<f32>>
  %size = wg.absolute(%joined) : tensor<2xf32>
  wg.yield(%size)
}

// A result's run-time lengths, the `?`s, are the op's last operands.
// CHECK-LABEL: @shapes
// CHECK:         wg.broadcast(%x, %n, axes=[0]) : tensor<?x3xf64>
wg.func @shapes(%x: tensor<?xf64>, %a: f64, %total: i64) {
  %n = wg.dim(%x, axis=0) : i64
  %named = wg.assume_shape(%x, %n) : tensor<?xf64>
  %blank = wg.empty(%n) : tensor<?xf64>
  %counting = wg.iota(%n) : tensor<?xi64>
  %columns = wg.broadcast(%x, %n, axes=[0]) : tensor<?x3xf64>
  %rows = wg.transpose(%columns, order=[1, 0]) : tensor<3x?xf64>
  %square = wg.pack(%a, %a, %a, %a) : tensor<2x2xf64>
  %flat = wg.reshape(%square) : tensor<4xf64>
  %joined = wg.concatenate(%x, %flat, %total) : tensor<?xf64>
  wg.yield(%joined)
}

// A window has a start on each axis, and a step on those that it keeps. A write gives a new tensor.
// CHECK-LABEL: @indexing
// CHECK:         wg.slice(%m, %i, %j, steps=[none, -1]) : tensor<2xf64>
wg.func @indexing(%m: tensor<4x5xf64>, %i: i64, %j: i64, %indices: tensor<7xi64>) {
  %element = wg.slice(%m, %i, %j) : f64
  %backwards = wg.slice(%m, %i, %j, steps=[none, -1]) : tensor<2xf64>
  %written = wg.update(%m, %element, %j, %i) : tensor<4x5xf64>
  %rows = wg.gather(%m, %indices) : tensor<7x5xf64>
  %added = wg.scatter(%written, %rows, %indices, add=true) : tensor<4x5xf64>
  wg.yield(%added)
}

// A parameter that has its default is not printed.
// CHECK-LABEL: @contractions
// CHECK:         wg.reduce(%m, axes=[0, 1]) : f64
wg.func @contractions(%m: tensor<4x5xf64>, %v: tensor<5xf64>) {
  %sum = wg.reduce(%m, combiner="accumulate", axes=[0, 1]) : f64
  %tops = wg.reduce(%m, combiner="maximum", axes=[1]) : tensor<4xf64>
  %product = wg.dot(%m, %v, spec="ij,j->i") : tensor<4xf64>
  wg.yield(%sum, %tops, %product)
}

// A loop takes a count, carries, and tensors to take rows from. It gives the last carries, and stacks of rows.
// CHECK-LABEL: @control
// CHECK:         %sum, %partials = wg.for(%n, %start, %xs, carried=1) : f64, tensor<?xf64> (%i: i64, %total: f64, %x: f64) {
wg.func @control(%n: i64, %start: f64, %xs: tensor<?xf64>, %c: i1) {
  %sum, %partials = wg.for(%n, %start, %xs, carried=1) : f64, tensor<?xf64> (%i: i64, %total: f64, %x: f64) {
    %next = wg.add(%total, %x) : f64
    wg.yield(%next, %next)
  }
  %stopped = wg.while(%n, %c, carried=1) : i1 (%j: i64, %running: i1) {
    wg.host_call(%j, function="print")
    %found, %count = wg.host_call(%xs, function="search", pure=true) : tensor<?xi64>, i64
    wg.yield(%running)
  }
  %copy = wg.map(%n, %xs) : tensor<?xf64> (%k: i64, %sample: f64) {
    wg.yield(%sample)
  }
  wg.if(%c, rare=true) {
    wg.check(%stopped, %n, error="ValueError: \"n\" is too large")
    wg.yield()
  } {
    wg.yield()
  }
  wg.yield(%sum)
}

// A transform holds its function as a region.
// CHECK-LABEL: @transforms
// CHECK:         wg.linearize(%x) : f64, !wg.linear_map (%v: f64) {
// CHECK-NEXT:      wg.call(%v, callee=@identity) : f64
wg.func @identity(%t: f64) {
  wg.yield(%t)
}
wg.func @transforms(%x: f64, %dx: f64) {
  %y, %dy = wg.jvp(%x, %dx) : f64, f64 (%u: f64) {
    wg.yield(%u)
  }
  %z, %derivative = wg.linearize(%x) : f64, !wg.linear_map (%v: f64) {
    %same = wg.call(%v, callee=@identity) : f64
    wg.yield(%same)
  }
  %scaling = wg.linear() : !wg.linear_map (%tangent: f64) {
    %scaled = wg.chain(%tangent, %x) : f64
    wg.yield(%scaled)
  }
  %pushed = wg.push(%derivative, %dx) : f64
  %pulled = wg.pull(%scaling, %dy) : f64
  wg.yield(%pushed, %pulled)
}

// A function of a whole batch is used as a function of one sample. In it, the search for a mask's positions is marked.
// CHECK-LABEL: @batches
// CHECK:         wg.vectorized(%n, %xs, in_axes=[0]) : !wg.sample_function
wg.func @batches(%n: i64, %xs: tensor<?xi1>, %i: i64, %x: i1) {
  %f = wg.vectorized(%n, %xs, in_axes=[0]) : !wg.sample_function (%count: i64, %batch: tensor<?xi1>) {
    %positions = wg.nonzero(%batch) : tensor<?xi64> (%flags: tensor<?xi1>) {
      %all = wg.iota(%count) : tensor<?xi64>
      wg.yield(%all)
    }
    wg.yield(%batch)
  }
  %y = wg.sample(%f, %i, %x) : i1
  wg.yield(%y)
}

// An annotation means its first region, and tells a derivative how to treat it.
// CHECK-LABEL: @annotations
// CHECK:         wg.custom(%fixed) : f64 (%u: f64) {
// CHECK:         } (%primal: f64, %tangent: f64) {
wg.func @annotations(%x: f64) {
  %saved = wg.checkpoint() : f64 {
    %apart = wg.barrier(%x) : f64
    wg.yield(%apart)
  }
  %fixed = wg.frozen() : f64 {
    wg.yield(%saved)
  }
  %doubled = wg.self_adjoint(%x, arbitrary=true) : f64 (%operand: f64) {
    wg.yield(%operand)
  }
  %held = wg.undifferentiable(%x, cause="it is a count", remedy="hold it fixed") : f64 (%count: f64) {
    wg.yield(%count)
  }
  %y = wg.custom(%fixed) : f64 (%u: f64) {
    wg.yield(%u)
  } (%primal: f64, %tangent: f64) {
    %dy = wg.adjoint(%tangent) : f64 (%cotangent: f64) {
      wg.yield(%cotangent)
    }
    wg.yield(%primal, %dy)
  }
  wg.yield(%y)
}

// A factorisation is told the inner length of its factors, and most say last whether they failed.
// CHECK-LABEL: @linear_algebra
// CHECK:         wg.solve_triangular(%lu, %swapped, lower=true, unit=true)
wg.func @linear_algebra(%a: tensor<3x3xf64>, %b: tensor<3x?xf64>, %complex: tensor<3x3x2xf64>, %n: i64) {
  %lu, %pivots, %singular = wg.lu(%a, %n) : tensor<3x3xf64>, tensor<3xi64>, i1
  %swapped = wg.swap_rows(%pivots, %b) : tensor<3x?xf64>
  %x = wg.solve_triangular(%lu, %swapped, lower=true, unit=true) : tensor<3x?xf64>
  %factor, %indefinite = wg.cholesky(%a, %n) : tensor<3x3xf64>, i1
  %q, %r = wg.qr(%b, %n) : tensor<3x?xf64>, tensor<?x?xf64>
  %s, %u, %vh, %0 = wg.svd(%a, %n, vectors=true) : tensor<3xf64>, tensor<3x3xf64>, tensor<3x3xf64>, i1
  %w, %v, %1 = wg.eigh(%complex, %n, vectors=true, lower=true) : tensor<3xf64>, tensor<3x3x2xf64>, i1
  %z, %2 = wg.eig(%a, %n) : tensor<3x2xf64>, i1
  %root = wg.c_routine(%n, %w, symbol="cbrt", written=[1], steps=50, arguments=[0], returns=true) : tensor<3xf64>
  %copy = wg.routine(%n, %s, %n, %w, %n, symbol="blas_dcopy", written=[3], steps=3) : tensor<3xf64>
  wg.yield(%x)
}

// A sort and a Fourier transform work on each line along the last axis.
// CHECK-LABEL: @lines
// CHECK:         wg.sort({{.*}}order=true) : tensor<3x8xi64>
wg.func @lines(%x: tensor<3x8xf64>) {
  %order = wg.sort(%x, order=true) : tensor<3x8xi64>
  %spectra = wg.fourier(%x, points=8, real=true) : tensor<3x5x2xf64>
  wg.yield(%order, %spectra)
}
