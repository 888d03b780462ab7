// Forms of the text that JAX's ordinary programs don't have.
#named = loc("x")
!row = tensor<4xf32>
module @syntax attributes {mhlo.num_replicas = 1 : i32} {
  sdy.mesh @mesh = <["a"=1]> loc(#later)
  func.func public @main(%token: !stablehlo.token, %x: !row loc(#named), %n: tensor<i32> loc(#later))
      -> (!stablehlo.token, !row {jax.result_info = "sum"}, tensor<10xi1>, tensor<2xbf16>,
          tensor<2x2xi4>, tensor<2xcomplex<f32>>, tensor<2xui64>, tensor<f32>) {
    %hex = stablehlo.constant dense<"0x0000803F000000400000404000008040"> : !row
    %blob = stablehlo.constant dense_resource<tens> : tensor<4xf32> loc(fused["a", "b.py":1:2])
    %packed = stablehlo.constant dense<"0x0502"> : tensor<10xi1>
    %bits = stablehlo.constant dense<[0xFF80, -1.5e+00]> : tensor<2xbf16>
    %small = stablehlo.constant dense<[[-8, 7], [0, -1]]> : tensor<2x2xi4>
    %z = stablehlo.constant dense<(1.0, -2.5)> : tensor<2xcomplex<f32>>
    %large = "stablehlo.constant"() {value = dense<[18446744073709551615, 0x10]> : tensor<2xui64>} : () -> tensor<2xui64>
    %inner = stablehlo.tuple %hex, %token : tuple<!row, !stablehlo.token>
    %outer = stablehlo.tuple %n, %inner, %blob : tuple<tensor<i32>, tuple<!row, !stablehlo.token>, !row>
    %0 = func.call @"add members"(%outer) : (tuple<tensor<i32>, tuple<!row, !stablehlo.token>, !row>) -> !row
    %1 = sdy.sharding_constraint %x <@mesh, [{"a"}]> : !row
    %2 = stablehlo.custom_call @Sharding(%1) {mhlo.sharding = "{replicated}"} : (!row) -> !row
    %3, %4 = stablehlo.optimization_barrier %0, %2 : !row, !row
    %5 = stablehlo.add %3, %4 : !row
    %one = stablehlo.constant dense<1.0> : tensor<f32>
    %6 = "stablehlo.case"(%n) ({
      stablehlo.return %one : tensor<f32>
    }, {
      %7 = stablehlo.reduce(%x init: %one) applies stablehlo.add across dimensions = [0] : (!row, tensor<f32>) -> tensor<f32>
      stablehlo.return %7 : tensor<f32>
    }) : (tensor<i32>) -> tensor<f32>
    %end = stablehlo.after_all %token : !stablehlo.token
    return %end, %5, %packed, %bits, %small, %z, %large, %6 : !stablehlo.token, !row, tensor<10xi1>, tensor<2xbf16>,
        tensor<2x2xi4>, tensor<2xcomplex<f32>>, tensor<2xui64>, tensor<f32>
  }
  func.func private @"add members"(%all: tuple<tensor<i32>, tuple<!row, !stablehlo.token>, !row>) -> !row {
    %0 = stablehlo.get_tuple_element %all[1] : (tuple<tensor<i32>, tuple<!row, !stablehlo.token>, !row>) -> tuple<!row, !stablehlo.token>
    %1 = stablehlo.get_tuple_element %0[0] : (tuple<!row, !stablehlo.token>) -> !row
    %2 = "stablehlo.get_tuple_element"(%all) <{index = 2 : i32}> : (tuple<tensor<i32>, tuple<!row, !stablehlo.token>, !row>) -> !row
    %3 = stablehlo.add %1, %2 : !row
    return %3 : !row
  }
}
#later = loc("n"(#named))

{-#
  dialect_resources: {
    builtin: {
      tens: "0x04000000000020410000A0410000F04100002042"
    }
  }
#-}
