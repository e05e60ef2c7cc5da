// RUN: wengert-opt %s -p vectorize | filecheck %s

// Each lane takes one iteration. Neighbouring elements are one access, and a value that all lanes share stays a scalar.
// Whole vectors go first, and `loop.lanes` takes the iterations that are left.
// CHECK-LABEL: @scale
// CHECK:         wg.for
// CHECK:           [[X:%\w+]] = loop.load(%xs, {{.*}}strided=true) : vector<{{\d+}}xf64>
// CHECK-NEXT:      [[Y:%\w+]] = wg.multiply([[X]], %factor) : vector<{{\d+}}xf64>
// CHECK-NEXT:      loop.store(%ys, {{.*}}[[Y]], strided=true)
// CHECK:         loop.lanes
wg.func @scale(%n: i64, %xs: memref<?xf64>, %ys: memref<?xf64>, %factor: f64) {
  loop.parallel(%n) (%i: i64) {
    %x = loop.load(%xs, %i) : f64
    %y = wg.multiply(%x, %factor) : f64
    loop.store(%ys, %i, %y)
    wg.yield()
  }
  wg.yield()
}

// Each lane has its own accumulator. They are combined once, after the loop.
// CHECK-LABEL: @sum
// CHECK:         wg.for({{.*}}carried=1) : vector<{{\d+}}xf64>
// CHECK:         [[TOTAL:%\w+]] = loop.across_lanes({{.*}}, combiner="accumulate") : f64
// CHECK-NEXT:    wg.accumulate(%start, [[TOTAL]])
wg.func @sum(%n: i64, %xs: memref<?xf64>, %start: f64) {
  %sum = loop.parallel(%n, %start, carried=1) : f64 (%i: i64, %total: f64) {
    %x = loop.load(%xs, %i) : f64
    %next = wg.accumulate(%total, %x) : f64
    wg.yield(%next)
  }
  wg.yield(%sum)
}

// A stride that is 0 or 1, as where a run-time length may be broadcast, goes into the position of the last lane.
// CHECK-LABEL: @maybe_broadcast
// CHECK:         [[ONE:%\w+]] = wg.constant(value=1)
// CHECK:         loop.lanes({{.*}}) : i64 ({{%\w+}}: i64, [[LAST:%\w+]]: i64) {
// CHECK:           [[OWN:%\w+]] = wg.multiply([[LAST]], %stride)
// CHECK-NEXT:      loop.load(%xs, {{%\w+}}, [[ONE]], [[OWN]], strided=true)
wg.func @maybe_broadcast(%n: i64, %xs: memref<?xf64>, %ys: memref<?xf64>, %is_long: i1) {
  %stride = wg.convert(%is_long) : i64
  loop.parallel(%n) (%i: i64) {
    %at = wg.multiply(%i, %stride) : i64
    %x = loop.load(%xs, %at) : f64
    loop.store(%ys, %i, %x)
    wg.yield()
  }
  wg.yield()
}

// An offset that comes from data is a vector of offsets.
// CHECK-LABEL: @gather
// CHECK:         [[OFFSETS:%\w+]] = loop.load(%indices, {{.*}}) : vector<{{\d+}}xi64>
// CHECK-NEXT:    loop.load(%xs, [[OFFSETS]]) : vector<{{\d+}}xf64>
wg.func @gather(%n: i64, %indices: memref<?xi64>, %xs: memref<?xf64>, %ys: memref<?xf64>) {
  loop.parallel(%n) (%i: i64) {
    %j = loop.load(%indices, %i) : i64
    %x = loop.load(%xs, %j) : f64
    %y = wg.exp(%x) : f64
    loop.store(%ys, %i, %y)
    wg.yield()
  }
  wg.yield()
}

// Where lanes disagree on a condition it becomes a mask. The branch runs only if some lane takes it.
// CHECK-LABEL: @divergent_branch
// CHECK:         [[MASK:%\w+]] = wg.less({{.*}}) : vector<{{\d+}}xi1>
// CHECK:         [[ANY:%\w+]] = loop.across_lanes([[MASK]], combiner="bitwise_or")
// CHECK:         wg.if([[ANY]])
// CHECK:           loop.store(%xs, {{.*}}[[MASK]], {{.*}}masked=true)
wg.func @divergent_branch(%n: i64, %xs: memref<?xf64>, %limit: f64) {
  loop.parallel(%n) (%i: i64) {
    %x = loop.load(%xs, %i) : f64
    %small = wg.less(%x, %limit) : i1
    wg.if(%small) {
      %y = wg.exp(%x) : f64
      loop.store(%xs, %i, %y)
      wg.yield()
    } {
      wg.yield()
    }
    wg.yield()
  }
  wg.yield()
}

// A condition that all lanes share stays a plain branch.
// CHECK-LABEL: @uniform_branch
// CHECK:         wg.if(%c)
// CHECK-NEXT:      wg.exp({{.*}}) : vector
// CHECK-NOT:     masked
wg.func @uniform_branch(%n: i64, %xs: memref<?xf64>, %c: i1) {
  loop.parallel(%n) (%i: i64) {
    %x = loop.load(%xs, %i) : f64
    wg.if(%c) {
      %y = wg.exp(%x) : f64
      loop.store(%xs, %i, %y)
      wg.yield()
    } {
      wg.yield()
    }
    wg.yield()
  }
  wg.yield()
}

// A `while` goes on until its last lane stops. A lane that has stopped keeps its value.
// CHECK-LABEL: @divergent_loop
// CHECK:         wg.while
// CHECK:           [[NEXT:%\w+]] = wg.exp([[STATE:%\w+]]) : vector
// CHECK-DAG:       wg.where({{%\w+}}, [[NEXT]], [[STATE]])
// CHECK-DAG:       loop.across_lanes({{.*}}, combiner="bitwise_or")
wg.func @divergent_loop(%n: i64, %xs: memref<?xf64>, %limit: f64) {
  %unbounded = wg.constant(value=4611686018427387904) : i64
  loop.parallel(%n) (%i: i64) {
    %x = loop.load(%xs, %i) : f64
    %enters = wg.less(%x, %limit) : i1
    %stopped, %y = wg.while(%unbounded, %enters, %x, carried=2) : i1, f64 (%j: i64, %running: i1, %s: f64) {
      %next = wg.exp(%s) : f64
      %continues = wg.less(%next, %limit) : i1
      wg.yield(%continues, %next)
    }
    loop.store(%xs, %i, %y)
    wg.yield()
  }
  wg.yield()
}

// A callee gets a version that takes vectors.
// CHECK-LABEL: wg.func @wave
// CHECK-NEXT:    wg.sin({{.*}}) : vector
// CHECK-LABEL: @calls
// CHECK:         wg.call({{.*}}) : vector
wg.func @wave(%t: f64) {
  %s = wg.sin(%t) : f64
  wg.yield(%s)
}
wg.func @calls(%n: i64, %xs: memref<?xf64>) {
  loop.parallel(%n) (%i: i64) {
    %x = loop.load(%xs, %i) : f64
    %y = wg.call(%x, callee=@wave) : f64
    loop.store(%xs, %i, %y)
    wg.yield()
  }
  wg.yield()
}

// Calls into Python must happen one at a time, so this loop stays as it is.
// CHECK-LABEL: @callback
// CHECK-NEXT:    loop.parallel
// CHECK-NOT:     vector
wg.func @callback(%n: i64, %xs: memref<?xf64>) {
  loop.parallel(%n) (%i: i64) {
    %x = loop.load(%xs, %i) : f64
    loop.callback(%x, function="print", ranks=[0])
    wg.yield()
  }
  wg.yield()
}

// Lanes that fail are run again one at a time. Here they would then check what they had stored, so the loop stays.
// CHECK-LABEL: @checked_after_overwriting
// CHECK-NOT:     vector
wg.func @checked_after_overwriting(%n: i64, %xs: memref<?xf64>, %limit: f64) {
  loop.parallel(%n) (%i: i64) {
    %x = loop.load(%xs, %i) : f64
    %y = wg.exp(%x) : f64
    loop.store(%xs, %i, %y)
    %fits = wg.less(%x, %limit) : i1
    wg.check(%fits, error="ValueError")
    wg.yield()
  }
  wg.yield()
}

// With the check first, nothing has been stored when it fails.
// CHECK-LABEL: @checked_before_overwriting
// CHECK:         loop.lanes
wg.func @checked_before_overwriting(%n: i64, %xs: memref<?xf64>, %limit: f64) {
  loop.parallel(%n) (%i: i64) {
    %x = loop.load(%xs, %i) : f64
    %fits = wg.less(%x, %limit) : i1
    wg.check(%fits, error="ValueError")
    %y = wg.exp(%x) : f64
    loop.store(%xs, %i, %y)
    wg.yield()
  }
  wg.yield()
}

// A loop that does little but look elements up stays as it is, since each lane would need a load of its own.
// CHECK-LABEL: @lookups
// CHECK-NOT:     vector
// CHECK:         loop.parallel
wg.func @lookups(%n: i64, %places: memref<?xi64>, %xs: memref<?xf64>, %ys: memref<?xf64>) {
  loop.parallel(%n) (%i: i64) {
    %place = loop.load(%places, %i) : i64
    %x = loop.load(%xs, %place) : f64
    loop.store(%ys, %i, %x)
    wg.yield()
  }
  wg.yield()
}
