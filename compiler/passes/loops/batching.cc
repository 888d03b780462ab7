#include "compiler/passes/loops/batching.h"

#include <algorithm>

#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

template <typename T>
std::vector<T> prefixed(T first, std::vector<T> rest) {
  rest.insert(rest.begin(), first);
  return rest;
}

std::vector<int> shifted(std::vector<int> axes) {
  for (int& axis : axes) ++axis;
  return axes;
}

Value batchedView(Builder& b, const Node& node, Value x) {
  const Shape shape = prefixed(x.dim(0), node.result().shape());
  if (node.as<Reshape>() != nullptr) return reshape(b, x, shape);
  if (node.as<Broadcast>() != nullptr) return broadcastTo(b, x, shape);
  if (const auto* op = node.as<Transpose>())
    return transpose(b, x, prefixed(0, shifted(op->permutation)));
  if (const auto* op = node.as<Slice>()) {
    return b.add(Slice{prefixed(Dim(0), op->starts), prefixed(Dim(1), op->steps), shape}, {x});
  }
  return b.add(node.op, {x});
}

Value batchedMatMul(Builder& b, const Values& operands, const std::vector<bool>& hasAxis) {
  if (hasAxis[0]) return matMul(b, operands[0], operands[1]);
  // As (x' W')', where the trips join the rows of one product with W' as its packed matrix.
  const auto swapped = [&](Value x) { return moveAxis(b, x, -1, -2); };
  return swapped(matMul(b, swapped(operands[1]), swapped(operands[0])));
}

}  // namespace

bool canBatch(const Node& node, const std::vector<bool>& hasAxis) {
  // One more axis must be left for the chunks.
  const auto isTooDeep = [](Value value) { return value && value.rank() + 2 > kMaxRank; };
  if (node.results.size() != 1 || isTooDeep(node.result()) ||
      std::ranges::any_of(node.operands, isTooDeep)) {
    return false;
  }
  const bool onlyFirst = hasAxis.front() && std::ranges::count(hasAxis, true) == 1;
  if (node.as<Norm>() != nullptr) return onlyFirst;
  if (node.as<MatMul>() != nullptr) return node.operands.size() == 2;
  if (const auto* op = node.as<Gather>()) return onlyFirst || (!hasAxis.front() && op->axis == 0);
  return isView(node) || node.as<Elementwise>() != nullptr || node.as<Reduce>() != nullptr ||
         node.as<Softmax>() != nullptr;
}

Value batched(Builder& b, const Node& node, Values operands, const std::vector<bool>& hasAxis) {
  if (isView(node)) return batchedView(b, node, operands.front());
  if (node.as<MatMul>() != nullptr) return batchedMatMul(b, operands, hasAxis);
  if (const auto* op = node.as<Gather>())
    return b.add(Gather{hasAxis.front() ? op->axis + 1 : 0}, operands);
  if (const auto* op = node.as<Softmax>())
    return b.add(Softmax{op->axis + 1, op->logarithm}, operands);
  if (const auto* op = node.as<Reduce>()) {
    return b.add(Reduce{op->reduction, shifted(op->axes), op->element}, operands);
  }
  for (size_t index = 0; index < operands.size() && node.as<Elementwise>() != nullptr; ++index) {
    if (!hasAxis[index]) operands[index] = unsqueeze(b, operands[index], 0);
  }
  return b.add(node.op, operands);
}

}  // namespace rlx::compiler
