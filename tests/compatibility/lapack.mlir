// The second matrix is singular, and not positive definite.
func.func @main(%a: tensor<2x3x3xf64> loc("a"))
    -> (tensor<2x3xi32>, tensor<2x3x3xf64>, tensor<2x3x3xf64>, tensor<2x3x3xf64>,
        tensor<2x3xf64>, tensor<2x3xf64>) {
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
  %eigen:5 = stablehlo.custom_call @lapack_dgeev_ffi(%a)
      {mhlo.backend_config = {compute_left = 78 : ui8, compute_right = 78 : ui8}}
      : (tensor<2x3x3xf64>) -> (tensor<2x3xf64>, tensor<2x3xf64>, tensor<2x3x3xcomplex<f64>>,
                                tensor<2x3x3xcomplex<f64>>, tensor<2xi32>)
  %z = stablehlo.complex %a, %a : tensor<2x3x3xcomplex<f64>>
  %schur:5 = stablehlo.custom_call @lapack_zgees_ffi(%z)
      {mhlo.backend_config = {mode = 86 : ui8, sort = 78 : ui8}}
      : (tensor<2x3x3xcomplex<f64>>) -> (tensor<2x3x3xcomplex<f64>>, tensor<2x3x3xcomplex<f64>>,
                                         tensor<2x3xcomplex<f64>>, tensor<2xi32>, tensor<2xi32>)
  %diagonal = stablehlo.imag %schur#2 : (tensor<2x3xcomplex<f64>>) -> tensor<2x3xf64>
  %sorted = call @ascending(%eigen#0) : (tensor<2x3xf64>) -> tensor<2x3xf64>
  %alike = call @ascending(%diagonal) : (tensor<2x3xf64>) -> tensor<2x3xf64>
  return %pivots, %q, %l, %x, %sorted, %alike
      : tensor<2x3xi32>, tensor<2x3x3xf64>, tensor<2x3x3xf64>, tensor<2x3x3xf64>,
        tensor<2x3xf64>, tensor<2x3xf64>
}

func.func private @ascending(%x: tensor<2x3xf64>) -> tensor<2x3xf64> {
  %y = "stablehlo.sort"(%x) <{dimension = 1 : i64}> ({
  ^bb0(%a: tensor<f64>, %b: tensor<f64>):
    %less = stablehlo.compare LT, %a, %b : (tensor<f64>, tensor<f64>) -> tensor<i1>
    stablehlo.return %less : tensor<i1>
  }) : (tensor<2x3xf64>) -> tensor<2x3xf64>
  return %y : tensor<2x3xf64>
}
