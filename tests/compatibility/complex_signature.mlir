func.func @main(%arg0: tensor<3xcomplex<f32>>) -> tensor<3xcomplex<f64>> {
  %0 = stablehlo.multiply %arg0, %arg0 : tensor<3xcomplex<f32>>
  %1 = stablehlo.convert %0 : (tensor<3xcomplex<f32>>) -> tensor<3xcomplex<f64>>
  return %1 : tensor<3xcomplex<f64>>
}
