#include "compiler/lower/cuda/weights.h"

#include <algorithm>

#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {

namespace {

/// Stored without its leading axes of extent 1, so that users of any rank share one copy.
View sharedWeights(const Tensor& tensor, Lowering& lowering) {
  int ones = 0;
  while (ones < tensor.rank() - 2 && tensor.shape()[ones] == 1) ++ones;
  const auto rest = [&](const Extents& axes) { return Extents(axes.begin() + ones, axes.end()); };
  View view = lowering.weights(tensor.view(rest(tensor.shape()), rest(tensor.strides())));
  view.strides.insert(view.strides.begin(), ones, product(view.shape));
  view.shape.insert(view.shape.begin(), ones, 1);
  return view;
}

}  // namespace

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
  View stored = tensor != nullptr ? sharedWeights(tensor->view(permute(tensor->shape(), order),
                                                               permute(tensor->strides(), order)),
                                                  lowering)
                                  : permuted(lowering.input(weights), order);
  if (isFilter && !satisfies(stored, Layout::Dense)) {
    const View dense = lowering.temporary(stored.type());
    lowering.copy(stored, dense);
    stored = dense;
  }
  return permuted(stored, inverse(order));
}

}  // namespace rlx::compiler
