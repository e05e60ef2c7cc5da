// RUN: wengert-opt %s -p parallelize | filecheck %s

// Each iteration has an element of its own, and the sum is only accumulated into. A long loop is cut into tasks too.
// CHECK-LABEL: @independent
// CHECK:         loop.tasks
// CHECK:           loop.parallel({{.*}}carried=1)
wg.func @independent(%n: i64, %xs: memref<?xf64>, %start: f64) {
  %sum = wg.for(%n, %start, carried=1) : f64 (%i: i64, %total: f64) {
    %x = loop.load(%xs, %i) : f64
    %y = wg.exp(%x) : f64
    loop.store(%xs, %i, %y)
    %more = wg.accumulate(%total, %y) : f64
    wg.yield(%more)
  }
  wg.yield(%sum)
}

// The user's own sum keeps its order. Its terms are computed in parallel, stored, and added by a second loop.
// CHECK-LABEL: @ordered_sum
// CHECK:         [[TERMS:%\w+]] = loop.alloc
// CHECK:           loop.parallel
// CHECK:             [[Y:%\w+]] = wg.exp
// CHECK:             loop.store([[TERMS]], {{%\w+}}, [[Y]])
// CHECK:           wg.for({{.*}}carried=1)
// CHECK-NEXT:        loop.load([[TERMS]],
// CHECK-NEXT:        wg.add
wg.func @ordered_sum(%n: i64, %xs: memref<?xf64>, %start: f64) {
  %sum = wg.for(%n, %start, carried=1) : f64 (%i: i64, %total: f64) {
    %x = loop.load(%xs, %i) : f64
    %y = wg.exp(%x) : f64
    %more = wg.add(%total, %y) : f64
    wg.yield(%more)
  }
  wg.yield(%sum)
}

// An iteration reads what the one before it wrote.
// CHECK-LABEL: @recurrence
// CHECK-NOT:     loop.parallel
wg.func @recurrence(%n: i64, %xs: memref<?xf64>) {
  %one = wg.constant(value=1) : i64
  wg.for(%n) (%i: i64) {
    %x = loop.load(%xs, %i) : f64
    %next = wg.add(%i, %one) : i64
    loop.store(%xs, %next, %x)
    wg.yield()
  }
  wg.yield()
}

// Something looks at the sum on its way.
// CHECK-LABEL: @running_total
// CHECK-NOT:     loop.parallel
wg.func @running_total(%n: i64, %xs: memref<?xf64>, %start: f64) {
  %sum = wg.for(%n, %start, carried=1) : f64 (%i: i64, %total: f64) {
    %x = loop.load(%xs, %i) : f64
    %more = wg.add(%total, %x) : f64
    loop.store(%xs, %i, %more)
    wg.yield(%more)
  }
  wg.yield(%sum)
}

// Odd elements from even ones: the offsets interleave, and never meet.
// CHECK-LABEL: @interleaved
// CHECK:         loop.parallel
wg.func @interleaved(%n: i64, %xs: memref<?xf64>) {
  %two = wg.constant(value=2) : i64
  %three = wg.constant(value=3) : i64
  wg.for(%n) (%i: i64) {
    %even = wg.multiply(%i, %two) : i64
    %x = loop.load(%xs, %even) : f64
    %odd = wg.add(%even, %three) : i64
    loop.store(%xs, %odd, %x)
    wg.yield()
  }
  wg.yield()
}

// Parallel iterations report the failure with the lowest index, which a backward loop would not meet first.
// CHECK-LABEL: @checked_backwards
// CHECK-NOT:     loop.parallel
wg.func @checked_backwards(%n: i64, %xs: memref<?xf64>, %limit: f64) {
  wg.for(%n, reverse=true) (%i: i64) {
    %x = loop.load(%xs, %i) : f64
    %fits = wg.less(%x, %limit) : i1
    wg.check(%fits, %i, error="ValueError")
    wg.yield()
  }
  wg.yield()
}
