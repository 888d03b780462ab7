// The second matrix is singular, and not positive definite.
func.func @main(%a: tensor<2x3x3xf64> loc("a"))
    -> (tensor<2x3xi32>, tensor<2x3x3xf64>, tensor<2x3x3xf64>, tensor<2x3x3xf64>) {
  %lu, %pivots, %info = stablehlo.custom_call @lapack_dgetrf_ffi(%a)
      : (tensor<2x3x3xf64>) -> (tensor<2x3x3xf64>, tensor<2x3xi32>, tensor<2xi32>)
  %packed, %taus = stablehlo.custom_call @lapack_dgeqrf_ffi(%a)
      : (tensor<2x3x3xf64>) -> (tensor<2x3x3xf64>, tensor<2x3xf64>)
  %q = stablehlo.custom_call @lapack_dorgqr_ffi(%packed, %taus)
      : (tensor<2x3x3xf64>, tensor<2x3xf64>) -> tensor<2x3x3xf64>
  %l = stablehlo.cholesky %a, lower = true : tensor<2x3x3xf64>
  %x = "stablehlo.triangular_solve"(%l, %a) <{left_side = true, lower = true,
      transpose_a = #stablehlo<transpose NO_TRANSPOSE>, unit_diagonal = false}>
      : (tensor<2x3x3xf64>, tensor<2x3x3xf64>) -> tensor<2x3x3xf64>
  return %pivots, %q, %l, %x : tensor<2x3xi32>, tensor<2x3x3xf64>, tensor<2x3x3xf64>, tensor<2x3x3xf64>
}
