// RUN: wengert-opt %s -p differentiate,batch | filecheck %s

// A batched Jacobian with its value, as the frontend stages it: each direction evaluates the model `tanh(w @ x)`.
// After batching, a sample has one product for its value and one `tanh`, and its four directions share them.
// CHECK-LABEL: @value_and_jacobian
// CHECK:         wg.dot(%w, %seeds, {{.*}}, chain=true) : tensor<4x2xf64>
// CHECK-NEXT:    wg.map(%n, %xs)
// CHECK-NEXT:      wg.dot(%w, %x, spec="ij,j->i") : tensor<2xf64>
// CHECK-NEXT:      wg.tanh({{.*}}) : tensor<2xf64>
// CHECK-NOT:       wg.tanh
// CHECK-NOT:       wg.dot
// CHECK-NOT:       wg.map
wg.func @value_and_jacobian(%n: i64, %xs: tensor<?x4xf64>, %w: tensor<2x4xf64>, %seeds: tensor<4x4xf64>) {
  %first = wg.constant(value=0) : i64
  %inputs = wg.constant(value=4) : i64
  %values, %jacobians = wg.map(%n, %xs) : tensor<?x2xf64>, tensor<?x4x2xf64> (%i: i64, %x: tensor<4xf64>) {
    %copies, %columns = wg.map(%inputs, %seeds, directions=true) : tensor<4x2xf64>, tensor<4x2xf64> (%j: i64, %seed: tensor<4xf64>) {
      %y, %dy = wg.jvp(%x, %seed) : tensor<2xf64>, tensor<2xf64> (%u: tensor<4xf64>) {
        %h = wg.dot(%w, %u, spec="ij,j->i") : tensor<2xf64>
        %out = wg.tanh(%h) : tensor<2xf64>
        wg.yield(%out)
      }
      wg.yield(%y, %dy)
    }
    %value = wg.slice(%copies, %first, %first, steps=[none, 1]) : tensor<2xf64>
    wg.yield(%value, %columns)
  }
  wg.yield(%values, %jacobians)
}
