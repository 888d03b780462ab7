func.func @main(%arg0: tensor<3xcomplex<f32>>, %arg1: tensor<3xcomplex<f64>>) -> tensor<3xcomplex<f64>> {
  %0 = stablehlo.convert %arg0 : (tensor<3xcomplex<f32>>) -> tensor<3xcomplex<f64>>
  %1 = stablehlo.multiply %0, %arg1 : tensor<3xcomplex<f64>>
  return %1 : tensor<3xcomplex<f64>>
}
