// Trained matrices sometimes have a row that is nearly constant and meets a huge input: a bias in
// disguise. GPT-2's output matrix has three. Rounding such a row as coarsely as its neighbours
// would swamp the result, so its mean and its scale are taken out first.
#pragma once

#include <optional>

#include "compiler/ir/tensor.h"

namespace rlx::compiler {

/// original[k, column] = matrix[k, column] * scales[k] + means[k]. All are float32.
struct BalancedMatrix {
  Tensor matrix;
  Tensor scales;
  Tensor means;
};

/// Empty unless the finite float32 [depth, columns] matrix has such a row.
std::optional<BalancedMatrix> balanceRows(const Tensor& matrix);

}  // namespace rlx::compiler
