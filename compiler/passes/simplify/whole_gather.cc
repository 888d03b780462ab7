#include <algorithm>
#include <optional>

#include "compiler/ir/has_node.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/views.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/simplify/passes.h"

namespace rlx::compiler {
namespace {

/// The `steps` of a tensor whose element [i, j, ...] is i * steps[0] + j * steps[1] + ...
using Steps = std::optional<Shape>;

Steps stepsOf(Value value, int depth);

/// Of a tensor that counts in row-major order, by `step`.
Shape countingSteps(const Shape& shape, Dim step) {
  Shape steps(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    steps[axis] = shape[axis] == 1 ? 0 : step;
    step = step * shape[axis];
  }
  return steps;
}

Steps stepsOfKnown(const Shape& elements, const Shape& shape) {
  const Dim step = elements.size() > 1 ? elements[1] : 0;
  for (int64_t index = 0; index < std::ssize(elements); ++index) {
    if (elements[index] != step * index) return {};
  }
  return countingSteps(shape, step);
}

/// Of an operand as it is broadcast to the node's result.
Steps stepsOfOperand(const Node& node, size_t index, int depth) {
  const Value operand = node.operand(index);
  for (int axis = 0; axis < operand.rank(); ++axis) {
    if (operand.dim(axis) != 1 && operand.dim(axis) != node.result().dim(axis)) return {};
  }
  return stepsOf(operand, depth + 1);
}

Steps stepsOfProduct(const Node& node, int depth) {
  for (const size_t side : {0, 1}) {
    const std::optional<Shape> factor = knownDims(node.operand(side));
    if (!factor || factor->size() != 1) continue;
    Steps steps = stepsOfOperand(node, 1 - side, depth);
    if (!steps) continue;
    for (Dim& step : *steps) step = step * factor->front();
    return steps;
  }
  return {};
}

Steps stepsOf(Value value, int depth) {
  constexpr int kMaxDepth = 6;
  const Node* node = value.producer();
  if (node == nullptr || value.element() != ElementType::Int64 || depth > kMaxDepth) return {};
  if (const std::optional<Shape> known = knownDims(value))
    return stepsOfKnown(*known, value.shape());
  const bool isReshaped = node->as<Reshape>() != nullptr;
  if (producedBy<Iota>(isReshaped ? node->operand(0) : value) != nullptr) {
    return countingSteps(value.shape(), 1);
  }
  if (node->as<Broadcast>() != nullptr) return stepsOfOperand(*node, 0, depth);
  if (appliedBy(value, Function::Multiply) != nullptr) return stepsOfProduct(*node, depth);
  if (appliedBy(value, Function::Add) == nullptr) return {};
  Steps sum = stepsOfOperand(*node, 0, depth);
  const Steps other = stepsOfOperand(*node, 1, depth);
  if (!sum || !other) return {};
  std::ranges::transform(*sum, *other, sum->begin(), std::plus());
  return sum;
}

bool gathersEverything(const Node& node) {
  const auto* gather = node.as<Gather>();
  if (gather == nullptr) return false;
  const Value indices = node.operand(1);
  return indices.count() == node.operand(0).dim(gather->axis) &&
         stepsOf(indices, 0) == countingSteps(indices.shape(), 1);
}

}  // namespace

Graph dropWholeGathers(Graph graph) {
  if (!hasNode(graph, gathersEverything)) return graph;
  return Rewriter::rewrite(graph, [](Rewriter& rewriter, const Node& node) {
    if (!gathersEverything(node)) return false;
    rewriter.replace(node.result(), rewriter.mapped(node.operand(0)));
    return true;
  });
}

}  // namespace rlx::compiler
