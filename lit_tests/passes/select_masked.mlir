// RUN: wengert-opt %s -p select-masked | filecheck %s

// The sum of the squares of the elements that a mask picks is a sum of all squares, with zeros in place of the others.
// The search for their positions is then dead.
// CHECK-LABEL: @picked
// CHECK-NOT:     wg.nonzero
// CHECK:         %[[SQUARES:.*]] = wg.square(%x)
// CHECK:         %[[TERMS:.*]] = wg.where(%mask, %[[SQUARES]], %{{.*}})
// CHECK:         wg.reduce(%[[TERMS]]
wg.func @picked(%x: tensor<100xf64>, %mask: tensor<100xi1>, %found: tensor<?xi64>) {
  %positions = wg.nonzero(%mask) : tensor<?xi64> (%flags: tensor<100xi1>) {
    wg.yield(%found)
  }
  %taken = wg.gather(%x, %positions) : tensor<?xf64>
  %squares = wg.square(%taken) : tensor<?xf64>
  %total = wg.reduce(%squares, axes=[0]) : f64
  wg.yield(%total)
}
