#include "compiler/passes/simplify/whole_scatter.h"

#include <algorithm>
#include <ranges>

#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/views.h"
#include "compiler/passes/patterns/patterns.h"

namespace rlx::compiler {
namespace {

/// Whether the elements are 0, 1, 2 and so on, in row-major order.
bool counts(Value value) {
  if (producedBy<Reshape>(value) != nullptr) value = sourceOf(value);
  if (producedBy<Iota>(value) != nullptr) return true;
  const Tensor* tensor = constantOf(value);
  return tensor != nullptr &&
         std::ranges::equal(tensor->integers(), std::views::iota(int64_t{0}, tensor->count()));
}

/// Whether `part`, of `shape` and a last axis of extent 1, holds each position along `axis`.
bool holdsPositions(Value part, const Shape& shape, int axis) {
  if (shape[axis] == 1 && splatOf(part) == 0) return true;
  if (producedBy<Reshape>(part) != nullptr && sourceOf(part).shape() == shape)
    part = sourceOf(part);
  if (producedBy<Broadcast>(part) != nullptr) part = sourceOf(part);
  return part.dim(axis) == shape[axis] && part.count() == shape[axis] && counts(part);
}

}  // namespace

bool scattersEverything(const Node& node) {
  const auto* scatter = node.as<ScatterTuples>();
  if (scatter == nullptr || scatter->mode != ScatterMode::Replace || scatter->batchAxes != 0 ||
      node.operands[2].type() != node.result().type()) {
    return false;
  }
  const Shape& shape = node.result().shape();
  const Value indices = node.operands[1];
  const auto* joined = producedBy<Concat>(indices);
  if (joined == nullptr || joined->axis != std::ssize(shape) ||
      indices.producer()->operands.size() != shape.size()) {
    return false;
  }
  Shape partShape = shape;
  partShape.emplace_back(1);
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    const Value part = indices.producer()->operands[axis];
    if (part.shape() != partShape || !holdsPositions(part, shape, axis)) return false;
  }
  return true;
}

}  // namespace rlx::compiler
