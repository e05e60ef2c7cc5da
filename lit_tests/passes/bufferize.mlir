// RUN: wengert-opt %s -p bufferize | filecheck %s

// A map becomes a parallel loop that stores into a new buffer, which the function gives away.
// CHECK-LABEL: @map
// CHECK:         [[OUT:%\w+]] = loop.alloc
// CHECK:         loop.parallel({{.*}}) ([[I:%\w+]]: i64) {
// CHECK-NEXT:      loop.load({{%\w+}}, [[I]])
// CHECK-NEXT:      [[Y:%\w+]] = wg.negative
// CHECK-NEXT:      loop.store([[OUT]], [[I]], [[Y]])
// CHECK-NOT:     loop.free
// CHECK:         wg.yield([[OUT]]
wg.func @map(%xs: tensor<100xf64>) {
  %n = wg.constant(value=100) : i64
  %ys = wg.map(%n, %xs) : tensor<100xf64> (%i: i64, %x: f64) {
    %y = wg.negative(%x) : f64
    wg.yield(%y)
  }
  wg.yield(%ys)
}

// A window is an offset and a stride, and is never copied.
// CHECK-LABEL: @window
// CHECK-NOT:     loop.alloc
// CHECK:         loop.load
// CHECK-NOT:     loop.alloc
wg.func @window(%x: tensor<100xf64>, %start: i64, %i: i64) {
  %every_other = wg.slice(%x, %start, steps=[2]) : tensor<40xf64>
  %y = wg.slice(%every_other, %i) : f64
  wg.yield(%y)
}

// An argument is borrowed, so it is copied once. The loop owns the copy and updates it in place, in a branch too.
// CHECK-LABEL: @in_place
// CHECK:         [[COPY:%\w+]] = loop.alloc
// CHECK:         wg.for(%n
// CHECK-NOT:       loop.{{alloc|free}}
// CHECK:           wg.if
// CHECK-NEXT:        loop.store([[COPY]],
// CHECK-NOT:       loop.{{alloc|free}}
// CHECK:         wg.yield([[COPY]]
wg.func @in_place(%n: i64, %x: tensor<100xf64>, %cap: f64) {
  %y = wg.for(%n, %x, carried=1) : tensor<100xf64> (%i: i64, %array: tensor<100xf64>) {
    %old = wg.slice(%array, %i) : f64
    %over = wg.less(%cap, %old) : i1
    %next = wg.if(%over) : tensor<100xf64> {
      %capped = wg.update(%array, %cap, %i) : tensor<100xf64>
      wg.yield(%capped)
    } {
      wg.yield(%array)
    }
    wg.yield(%next)
  }
  wg.yield(%y)
}

// Each iteration of `y[k:k + 50] *= -1` reads only the element that it replaces, so the window is written where it lies.
// CHECK-LABEL: @own_element
// CHECK:         [[Y:%\w+]] = loop.alloc
// CHECK-NOT:     loop.alloc
// CHECK:           loop.load([[Y]], [[AT:%\w+]])
// CHECK-NEXT:      [[NEW:%\w+]] = wg.negative
// CHECK-NEXT:      loop.store([[Y]], [[AT]], [[NEW]])
wg.func @own_element(%x: f64, %k: i64, %first: i64) {
  %n = wg.constant(value=50) : i64
  %filled = wg.broadcast(%x) : tensor<100xf64>
  %y = wg.update(%filled, %x, %first) : tensor<100xf64>
  %piece = wg.map(%n) : tensor<50xf64> (%i: i64) {
    %at = wg.add(%k, %i) : i64
    %old = wg.slice(%y, %at) : f64
    %new = wg.negative(%old) : f64
    wg.yield(%new)
  }
  %z = wg.update(%y, %piece, %k, steps=[1]) : tensor<100xf64>
  wg.yield(%z)
}

// `y[k:k + 50] = -y[:50]` may read what an earlier iteration has written, so the piece gets a buffer of its own.
// CHECK-LABEL: @other_elements
// CHECK:         [[Y:%\w+]] = loop.alloc
// CHECK:         [[PIECE:%\w+]] = loop.alloc
// CHECK:           wg.negative
// CHECK-NEXT:      loop.store([[PIECE]],
wg.func @other_elements(%x: f64, %k: i64, %first: i64) {
  %n = wg.constant(value=50) : i64
  %filled = wg.broadcast(%x) : tensor<100xf64>
  %y = wg.update(%filled, %x, %first) : tensor<100xf64>
  %piece = wg.map(%n) : tensor<50xf64> (%i: i64) {
    %old = wg.slice(%y, %i) : f64
    %new = wg.negative(%old) : f64
    wg.yield(%new)
  }
  %z = wg.update(%y, %piece, %k, steps=[1]) : tensor<100xf64>
  wg.yield(%z)
}

// The first version is still needed after the second update, which therefore writes to a copy.
// CHECK-LABEL: @still_needed
// CHECK:         [[FIRST:%\w+]] = loop.alloc
// CHECK:         loop.store([[FIRST]], %i, %v)
// CHECK:         [[SECOND:%\w+]] = loop.alloc
// CHECK:         loop.store([[SECOND]], %j, %v)
wg.func @still_needed(%x: tensor<100xf64>, %i: i64, %j: i64, %v: f64) {
  %first = wg.update(%x, %v, %i) : tensor<100xf64>
  %second = wg.update(%first, %v, %j) : tensor<100xf64>
  wg.yield(%first, %second)
}

// A temporary is freed after its last use.
// CHECK-LABEL: @temporary
// CHECK:         [[T:%\w+]] = loop.alloc
// CHECK:         loop.load([[T]], %j)
// CHECK-NEXT:    loop.free([[T]])
wg.func @temporary(%x: tensor<100xf64>, %i: i64, %j: i64, %v: f64) {
  %written = wg.update(%x, %v, %i) : tensor<100xf64>
  %y = wg.slice(%written, %j) : f64
  wg.yield(%y)
}

// Appending to a carried tensor, as a tape does, grows its buffer and copies nothing.
// CHECK-LABEL: @append
// CHECK:         wg.for(%n
// CHECK-NOT:       loop.alloc
// CHECK:           loop.grow
// CHECK-NOT:       loop.alloc
// CHECK:           loop.store
wg.func @append(%n: i64, %piece: tensor<1xf64>) {
  %zero = wg.constant(value=0) : i64
  %one = wg.constant(value=1) : i64
  %nothing = wg.empty(%zero) : tensor<?xf64>
  %all = wg.for(%n, %nothing, carried=1) : tensor<?xf64> (%i: i64, %tape: tensor<?xf64>) {
    %used = wg.dim(%tape, axis=0) : i64
    %length = wg.add(%used, %one) : i64
    %longer = wg.concatenate(%tape, %piece, %length) : tensor<?xf64>
    wg.yield(%longer)
  }
  wg.yield(%all)
}

// A long sum is cut into tasks. Each stores a partial sum, and those are added in order, whatever the thread count.
// CHECK-LABEL: @tasks
// CHECK:         [[PARTIALS:%\w+]] = loop.alloc
// CHECK:         loop.tasks({{.*}}) ([[TASK:%\w+]]: i64) {
// CHECK:           [[PARTIAL:%\w+]] = loop.parallel({{.*}}carried=1)
// CHECK:           loop.store([[PARTIALS]], [[TASK]], [[PARTIAL]])
// CHECK:         wg.for({{.*}}carried=1)
// CHECK-NEXT:      loop.load([[PARTIALS]],
// CHECK:         loop.free([[PARTIALS]])
wg.func @tasks(%xs: tensor<100000000xf64>, %start: f64) {
  %n = wg.constant(value=100000000) : i64
  %sum = wg.map(%n, %start, %xs, carried=1) : f64 (%i: i64, %total: f64, %x: f64) {
    %next = wg.accumulate(%total, %x) : f64
    wg.yield(%next)
  }
  wg.yield(%sum)
}

// A matrix product is a call to BLAS, which reads a transposed operand where it lies.
// CHECK-LABEL: @gemm
// CHECK:         loop.alloc
// CHECK-NOT:     loop.alloc
// CHECK:         loop.gemm({{.*}}, transposed=[true, false])
wg.func @gemm(%a: tensor<256x256xf64>, %b: tensor<256x256xf64>) {
  %c = wg.dot(%a, %b, spec="ki,kj->ij") : tensor<256x256xf64>
  wg.yield(%c)
}

// A Fortran routine writes to a copy of what is not ours to overwrite.
// CHECK-LABEL: @routine
// CHECK:         [[COPY:%\w+]] = loop.alloc
// CHECK:         loop.fortran(%n, %x, [[COPY]], %n, symbol="blas_dscal", steps=100)
wg.func @routine(%n: i64, %x: f64, %v: tensor<100xf64>) {
  %scaled = wg.routine(%n, %x, %v, %n, symbol="blas_dscal", written=[2], steps=100) : tensor<100xf64>
  wg.yield(%scaled)
}

// Shared products call one loop nest, each with its own strides.
// CHECK-LABEL: @shared_loops
// CHECK-COUNT-2: wg.call({{.*}}product
wg.func @shared_loops(%a: tensor<2x?xf64>, %b: tensor<?x2xf64>) {
  %c = wg.dot(%a, %b, spec="ij,jk->ik", shared=true) : tensor<2x2xf64>
  %d = wg.dot(%b, %c, spec="ij,kj->ki", shared=true) : tensor<2x?xf64>
  wg.yield(%d)
}
