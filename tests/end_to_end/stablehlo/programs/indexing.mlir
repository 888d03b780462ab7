// One of each operation that has dimension numbers, for the mutations to work on.
func.func @main(%x: tensor<2x5x4xf32>, %i: tensor<2x3x1xi32>, %k: tensor<3x2x6xf32>, %d: tensor<?x4xf32>) -> (tensor<2x4xf32>, tensor<2x5x4xf32>, tensor<2x4x6xf32>, tensor<2x5x3xcomplex<f32>>, tensor<2x3x3xf32>, tensor<?xf32>) {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %first = stablehlo.constant dense<0> : tensor<i32>
  %last = stablehlo.constant dense<3> : tensor<i32>
  %0 = "stablehlo.gather"(%x, %i) <{dimension_numbers = #stablehlo.gather<offset_dims = [2], collapsed_slice_dims = [1], operand_batching_dims = [0], start_indices_batching_dims = [0], start_index_map = [1], index_vector_dim = 2>, slice_sizes = array<i64: 1, 1, 4>}> : (tensor<2x5x4xf32>, tensor<2x3x1xi32>) -> tensor<2x3x4xf32>
  %1 = "stablehlo.scatter"(%x, %i, %0) <{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [2], inserted_window_dims = [1], input_batching_dims = [0], scatter_indices_batching_dims = [0], scatter_dims_to_operand_dims = [1], index_vector_dim = 2>}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %sum = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %sum : tensor<f32>
  }) : (tensor<2x5x4xf32>, tensor<2x3x1xi32>, tensor<2x3x4xf32>) -> tensor<2x5x4xf32>
  %2 = "stablehlo.sort"(%1) <{dimension = 1 : i64}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %less = stablehlo.compare GT, %a, %b, TOTALORDER : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %less : tensor<i1>
  }) : (tensor<2x5x4xf32>) -> tensor<2x5x4xf32>
  %3 = stablehlo.convolution(%2, %k) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {stride = [2], pad = [[1, -1]], lhs_dilate = [2], rhs_dilate = [1], reverse = [true]} {batch_group_count = 1 : i64, feature_group_count = 2 : i64} : (tensor<2x5x4xf32>, tensor<3x2x6xf32>) -> tensor<2x4x6xf32>
  %4 = stablehlo.fft %x, type = RFFT, length = [5, 4] : (tensor<2x5x4xf32>) -> tensor<2x5x3xcomplex<f32>>
  %5 = "stablehlo.reduce_window"(%x, %zero) <{padding = dense<[[0, 0], [1, 1], [0, 0]]> : tensor<3x2xi64>, window_dimensions = array<i64: 1, 3, 1>, window_strides = array<i64: 1, 2, 1>}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %most = stablehlo.maximum %a, %b : tensor<f32>
    stablehlo.return %most : tensor<f32>
  }) : (tensor<2x5x4xf32>, tensor<f32>) -> tensor<2x3x4xf32>
  %6 = stablehlo.dot_general %5, %0, batching_dims = [0] x [0], contracting_dims = [2] x [2] : (tensor<2x3x4xf32>, tensor<2x3x4xf32>) -> tensor<2x3x3xf32>
  %7 = stablehlo.broadcast_in_dim %zero, dims = [] : (tensor<f32>) -> tensor<2x4xf32>
  %8:2 = stablehlo.while(%n = %first, %total = %7) : tensor<i32>, tensor<2x4xf32>
  cond {
    %more = stablehlo.compare LT, %n, %last, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %block = stablehlo.dynamic_slice %x, %first, %n, %first, sizes = [2, 2, 4] : (tensor<2x5x4xf32>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<2x2x4xf32>
    %wide = stablehlo.pad %block, %zero, low = [0, -1, 0], high = [0, 1, 0], interior = [0, 1, 0] : (tensor<2x2x4xf32>, tensor<f32>) -> tensor<2x3x4xf32>
    %row = stablehlo.slice %wide [0:2, 1:3:2, 0:4] : (tensor<2x3x4xf32>) -> tensor<2x1x4xf32>
    %turned = stablehlo.transpose %row, dims = [1, 0, 2] : (tensor<2x1x4xf32>) -> tensor<1x2x4xf32>
    %flat = stablehlo.reshape %turned : (tensor<1x2x4xf32>) -> tensor<2x4xf32>
    %sum = stablehlo.add %total, %flat : tensor<2x4xf32>
    %one = stablehlo.constant dense<1> : tensor<i32>
    %next = stablehlo.add %n, %one : tensor<i32>
    stablehlo.return %next, %sum : tensor<i32>, tensor<2x4xf32>
  }
  %9 = stablehlo.get_dimension_size %d, dim = 0 : (tensor<?x4xf32>) -> tensor<i32>
  %10 = stablehlo.reshape %9 : (tensor<i32>) -> tensor<1xi32>
  %11 = stablehlo.dynamic_iota %10, dim = 0 : (tensor<1xi32>) -> tensor<?xf32>
  return %8#1, %2, %3, %4, %6, %11 : tensor<2x4xf32>, tensor<2x5x4xf32>, tensor<2x4x6xf32>, tensor<2x5x3xcomplex<f32>>, tensor<2x3x3xf32>, tensor<?xf32>
}
