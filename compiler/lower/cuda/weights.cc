#include "compiler/lower/cuda/weights.h"

#include <algorithm>

#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {

View deviceWeights(const Node& node, Lowering& lowering) {
  const Value weights = node.operand(1);
  const Tensor* tensor = constantOf(weights);
  const bool isFilter = node.as<Conv>() != nullptr;
  // Tensor cores are fastest on half types with the depth dense. Any other matrix stays as it lies,
  // so that a transposed embedding table is stored once.
  const bool wantsDenseDepth = tensor != nullptr && (elementSize(weights.element()) == 2 ||
                                                     tensor->strides().end()[-2] == 1);
  if (!isFilter && !wantsDenseDepth) return lowering.input(weights);

  Permutation order = identityPermutation(weights.rank());
  std::rotate(isFilter ? order.begin() : order.end() - 2, order.end() - 1, order.end());
  const auto permuted = [](View view, const Permutation& permutation) {
    view.shape = permute(view.shape, permutation);
    view.strides = permute(view.strides, permutation);
    return view;
  };
  View stored = tensor != nullptr
                    ? lowering.weights(tensor->view(permute(tensor->shape(), order),
                                                    permute(tensor->strides(), order)))
                    : permuted(lowering.input(weights), order);
  if (isFilter && !satisfies(stored, Layout::Dense)) {
    const View dense = lowering.temporary(stored.type());
    lowering.copy(stored, dense);
    stored = dense;
  }
  return permuted(stored, inverse(order));
}

}  // namespace rlx::compiler
