// Operations that JAX doesn't write.
func.func @main(%x: tensor<2x3xf32>, %v: tensor<3xf32>, %p: tensor<i1>)
    -> (tensor<2xf32>, tensor<3x3xf32>, tensor<2x3xf32>, tensor<2x3xf32>, tensor<2x3xf32>, tensor<3xf32>,
        tensor<2x3xf32>, tensor<3xf32>, tensor<2x3xf32>, tensor<f32>, tensor<1000xi32>) {
  %0 = stablehlo.dot %x, %v, precision = [DEFAULT, DEFAULT] : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2xf32>
  %1 = stablehlo.einsum %x, %x, config = "ab,ac->bc" : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<3x3xf32>
  %2 = stablehlo.broadcast %v, sizes = [2] : (tensor<3xf32>) -> tensor<2x3xf32>
  %3 = "stablehlo.map"(%x, %2) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %m = stablehlo.multiply %a, %b : tensor<f32>
    %s = stablehlo.subtract %m, %b : tensor<f32>
    stablehlo.return %s : tensor<f32>
  }) {dimensions = array<i64: 0, 1>} : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  %4 = "stablehlo.if"(%p) ({
    %sum = chlo.broadcast_add %x, %v : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
    stablehlo.return %sum : tensor<2x3xf32>
  }, {
    stablehlo.return %x : tensor<2x3xf32>
  }) : (tensor<i1>) -> tensor<2x3xf32>
  %5:3 = "stablehlo.batch_norm_training"(%x, %v, %v) {epsilon = 1.0e-02 : f32, feature_index = 1 : i64}
      : (tensor<2x3xf32>, tensor<3xf32>, tensor<3xf32>) -> (tensor<2x3xf32>, tensor<3xf32>, tensor<3xf32>)
  %6 = "stablehlo.batch_norm_inference"(%x, %v, %v, %5#1, %5#2) {epsilon = 1.0e-02 : f32, feature_index = 1 : i64}
      : (tensor<2x3xf32>, tensor<3xf32>, tensor<3xf32>, tensor<3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  %7:3 = "stablehlo.batch_norm_grad"(%x, %v, %5#1, %5#2, %3) {epsilon = 1.0e-02 : f32, feature_index = 1 : i64}
      : (tensor<2x3xf32>, tensor<3xf32>, tensor<3xf32>, tensor<3xf32>, tensor<2x3xf32>) -> (tensor<2x3xf32>, tensor<3xf32>, tensor<3xf32>)
  %half = stablehlo.convert %x : (tensor<2x3xf32>) -> tensor<2x3xf16>
  %zero = stablehlo.constant dense<0.0> : tensor<f16>
  %8 = stablehlo.reduce(%half init: %zero) across dimensions = [1, 0] : (tensor<2x3xf16>, tensor<f16>) -> tensor<f32>
    reducer(%a: tensor<f32>, %b: tensor<f32>) {
      %sum = stablehlo.add %a, %b : tensor<f32>
      stablehlo.return %sum : tensor<f32>
    }
  %low = stablehlo.constant dense<-2> : tensor<i32>
  %high = stablehlo.constant dense<3> : tensor<i32>
  %shape = stablehlo.constant dense<1000> : tensor<1xi64>
  %9 = stablehlo.rng %low, %high, %shape, distribution = UNIFORM : (tensor<i32>, tensor<i32>, tensor<1xi64>) -> tensor<1000xi32>
  return %0, %1, %3, %4, %5#0, %5#2, %6, %7#1, %7#0, %8, %9 : tensor<2xf32>, tensor<3x3xf32>, tensor<2x3xf32>, tensor<2x3xf32>,
      tensor<2x3xf32>, tensor<3xf32>, tensor<2x3xf32>, tensor<3xf32>, tensor<2x3xf32>, tensor<f32>, tensor<1000xi32>
}
