// RUN: wengert-opt %s -p scalarize | filecheck %s

// A small tensor is one value for each element. It is packed again only where a tensor is needed.
// CHECK-LABEL: @elements
// CHECK:         [[A:%\w+]] = wg.sin({{.*}}) : f64
// CHECK:         [[B:%\w+]] = wg.sin({{.*}}) : f64
// CHECK:         wg.pack([[A]], [[B]]) : tensor<2xf64>
wg.func @elements(%x: tensor<2xf64>) {
  %y = wg.sin(%x) : tensor<2xf64>
  wg.yield(%y)
}

// A large one is left for fusion.
// CHECK-LABEL: @large
// CHECK-NEXT:    wg.sin(%x) : tensor<10000xf64>
wg.func @large(%x: tensor<10000xf64>) {
  %y = wg.sin(%x) : tensor<10000xf64>
  wg.yield(%y)
}

// So is a sum of more than a few vectors, although its result is small.
// CHECK-LABEL: @long_sum
// CHECK-NEXT:    wg.reduce(%x
wg.func @long_sum(%x: tensor<40xf64>) {
  %y = wg.reduce(%x, axes=[0]) : f64
  wg.yield(%y)
}

// The zeros and ones of a seed fold away: a product with a unit vector is one element.
// CHECK-LABEL: @seed
// CHECK-NEXT:    wg.yield(%b)
wg.func @seed(%a: f64, %b: f64, %c: f64) {
  %derivatives = wg.pack(%a, %b, %c) : tensor<3xf64>
  %seed = wg.constant(value=[0.0, 1.0, 0.0]) : tensor<3xf64>
  %y = wg.dot(%derivatives, %seed, spec="i,i->", chain=true) : f64
  wg.yield(%y)
}

// A small state is carried in registers.
// CHECK-LABEL: @carries
// CHECK:         wg.for(%n, {{.*}}, carried=2) : f64, f64 (
// CHECK-NOT:       tensor
// CHECK:         }
wg.func @carries(%n: i64, %x: tensor<2xf64>) {
  %y = wg.for(%n, %x, carried=1) : tensor<2xf64> (%i: i64, %state: tensor<2xf64>) {
    %next = wg.sin(%state) : tensor<2xf64>
    wg.yield(%next)
  }
  wg.yield(%y)
}

// So is the result of a branch.
// CHECK-LABEL: @branch
// CHECK:         wg.if(%c) : f64, f64 {
wg.func @branch(%c: i1, %x: tensor<2xf64>) {
  %y = wg.if(%c) : tensor<2xf64> {
    %e = wg.exp(%x) : tensor<2xf64>
    wg.yield(%e)
  } {
    wg.yield(%x)
  }
  wg.yield(%y)
}

// A short loop is unrolled, and its reads then have constant positions.
// CHECK-LABEL: @unrolling
// CHECK-NEXT:    [[PARTIAL:%\w+]] = wg.multiply(%start, %a)
// CHECK-NEXT:    [[PRODUCT:%\w+]] = wg.multiply([[PARTIAL]], %b)
// CHECK-NEXT:    wg.yield([[PRODUCT]])
wg.func @unrolling(%start: f64, %a: f64, %b: f64) {
  %n = wg.constant(value=2) : i64
  %x = wg.pack(%a, %b) : tensor<2xf64>
  %product = wg.for(%n, %start, carried=1) : f64 (%i: i64, %p: f64) {
    %factor = wg.slice(%x, %i) : f64
    %next = wg.multiply(%p, %factor) : f64
    wg.yield(%next)
  }
  wg.yield(%product)
}

// A call passes small tensors as scalars.
// CHECK-LABEL: @calls
// CHECK:         wg.call({{%\w+}}, {{%\w+}}, callee={{.*}}) : f64, f64
wg.func @wave(%t: tensor<2xf64>) {
  %s = wg.sin(%t) : tensor<2xf64>
  wg.yield(%s)
}
wg.func @calls(%x: tensor<2xf64>) {
  %y = wg.call(%x, callee=@wave) : tensor<2xf64>
  wg.yield(%y)
}

// An element that every iteration updates is carried by itself, and written back once.
// CHECK-LABEL: @register
// CHECK:         [[START:%\w+]] = wg.slice(%ys
// CHECK:         [[END:%\w+]] = wg.for(%n, [[START]], carried=1) : f64
// CHECK:         wg.update(%ys, [[END]]
wg.func @register(%n: i64, %ys: tensor<500xf64>, %x: f64) {
  %at = wg.constant(value=7) : i64
  %last = wg.for(%n, %ys, carried=1) : tensor<500xf64> (%i: i64, %carried: tensor<500xf64>) {
    %y = wg.slice(%carried, %at) : f64
    %scaled = wg.multiply(%y, %x) : f64
    %next = wg.update(%carried, %scaled, %at) : tensor<500xf64>
    wg.yield(%next)
  }
  wg.yield(%last)
}

// A cheap branch on data is hard to predict, so both arms are computed.
// CHECK-LABEL: @selection
// CHECK-NOT:     wg.if
// CHECK:         wg.where
wg.func @selection(%xs: tensor<500xf64>, %limit: f64) {
  %n = wg.constant(value=500) : i64
  %last = wg.for(%n, %limit, %xs, carried=1) : f64 (%i: i64, %total: f64, %x: f64) {
    %is_low = wg.less(%x, %limit) : i1
    %next = wg.if(%is_low) : f64 {
      %more = wg.add(%total, %x) : f64
      wg.yield(%more)
    } {
      wg.yield(%total)
    }
    wg.yield(%next)
  }
  wg.yield(%last)
}

// Outside a map, a costly function of several elements stays whole, to be one vector.
// CHECK-LABEL: @costly
// CHECK:         wg.exp(%x) : tensor<8xf64>
wg.func @costly(%x: tensor<8xf64>) {
  %y = wg.exp(%x) : tensor<8xf64>
  wg.yield(%y)
}

// Elements that are appended to a tape are written to their places, and are not packed first.
// CHECK-LABEL: @appended
// CHECK-NOT:     wg.pack
// CHECK:         wg.concatenate
// CHECK-COUNT-2: wg.update
wg.func @appended(%tape: tensor<?xf64>, %x: tensor<2xf64>, %total: i64) {
  %y = wg.square(%x) : tensor<2xf64>
  %longer = wg.concatenate(%tape, %y, %total) : tensor<?xf64>
  wg.yield(%longer)
}
