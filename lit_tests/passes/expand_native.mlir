// RUN: wengert-opt %s -p expand-native | filecheck %s

// A C function of numbers stores what it returns in a tensor of one element.
// CHECK-LABEL: @function
// CHECK:         [[ROOM:%\w+]] = wg.c_routine(%x, {{%\w+}}, symbol="cbrt", arguments=[0], {{.*}}returns=true, serial=true)
// CHECK:         wg.slice([[ROOM]]
wg.func @function(%x: f64) {
  %y = wg.host_call(%x, function="cbrt", pure=true, native=["function", "cbrt"]) : f64
  wg.yield(%y)
}

// A sampler is called for each element, in a loop that carries the state. Its first argument is a `bitgen_t`.
// CHECK-LABEL: @sampler
// CHECK:         wg.for({{%\w+}}, %state, %rates, carried=1)
// CHECK:           wg.c_routine({{.*}}symbol="random_poisson", arguments={{\[\[}}0, "next64", "next32", "next"], 1]
wg.func @sampler(%state: tensor<12xui64>, %rates: tensor<5xf64>) {
  %n = wg.constant(value=5) : i64
  %next, %counts = wg.host_call(%state, %n, %rates, function="poisson", pure=true, native=["sampler", "random_poisson", "next64", "next32", "next"]) : tensor<12xui64>, tensor<5xi64>
  wg.yield(%next, %counts)
}

// A ufunc's loop takes the addresses of its operands and results, a count and their strides. This keeps the second result.
// CHECK-LABEL: @ufunc
// CHECK:         wg.map(
// CHECK:           {{%\w+}}, [[SECOND:%\w+]] = wg.c_routine({{.*}}symbol="sici", arguments={{\[\[}}0, 1, 2], 3, 4, ""]
// CHECK:           wg.slice([[SECOND]]
wg.func @ufunc(%x: tensor<5xf64>) {
  %ci = wg.host_call(%x, function="sici", pure=true, elementwise=true, native=["ufunc", "sici", "", "d->dd", "1"]) : tensor<5xf64>
  wg.yield(%ci)
}
