#include <algorithm>

#include "compiler/ir/has_node.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/views.h"

#include "compiler/ir/rewriter.h"
#include "compiler/passes/simplify/channel_norms.h"
#include "compiler/passes/simplify/passes.h"

namespace rlx::compiler {
namespace {

/// How many of its axes are not known to be 1: what is broadcast has no say in the layout.
int64_t realAxes(const Shape& shape) {
  return std::ssize(shape) - std::ranges::count(shape, Dim(1));
}

/// The permutation that most of the full-sized operands were transposed by, if at least as many
/// were as were not.
const Permutation* prevailingPermutation(const Values& operands) {
  int64_t mostAxes = 0;
  for (const Value operand : operands) {
    if (operand && constantOf(operand) == nullptr)
      mostAxes = std::max(mostAxes, realAxes(operand.shape()));
  }
  const Permutation* chosen = nullptr;
  int votes = 0;
  for (const Value operand : operands) {
    if (!operand || constantOf(operand) != nullptr || realAxes(operand.shape()) < mostAxes)
      continue;
    const auto* transposed = producedBy<Transpose>(operand);
    if (transposed != nullptr && chosen == nullptr) chosen = &transposed->permutation;
    votes += transposed != nullptr && transposed->permutation == *chosen ? 1 : -1;
  }
  return votes >= 0 ? chosen : nullptr;
}

bool sinkTranspose(Rewriter& rewriter, const Node& node) {
  Values operands = rewriter.mapped(node.operands);
  const Permutation* permutation = prevailingPermutation(operands);
  if (permutation == nullptr || !node.op.axes(operands).isAligned()) return false;
  const Op op = node.op.after(operands, {.untransposed = permutation});

  Builder& b = rewriter.builder();
  for (Value& operand : operands) {
    if (operand) operand = transpose(b, operand, inverse(*permutation));
  }
  Values results = b.addNode(op, operands);
  for (Value& result : results) result = transpose(b, result, *permutation);
  rewriter.replace(node.results, results);
  return true;
}

/// Padding by reflection gathers whole pixels of a channels-last image, where it would gather
/// single elements of its transpose.
bool sinkThroughGather(Rewriter& rewriter, const Node& node) {
  const auto* gathering = node.as<Gather>();
  if (gathering == nullptr || node.operand(1).rank() != 1) return false;
  const Value x = rewriter.mapped(node.operand(0));
  const auto* transposed = producedBy<Transpose>(x);
  if (transposed == nullptr) return false;
  Gather moved = *gathering;
  moved.axis = transposed->permutation[gathering->axis];
  if (moved.axis == x.rank() - 1) return false;
  Builder& b = rewriter.builder();
  const Value y = b.add(moved, {x.producer()->operand(0), rewriter.mapped(node.operand(1))});
  rewriter.replace(node.result(), transpose(b, y, transposed->permutation));
  return true;
}

/// A function of one reshaped tensor and of scalars is applied before the reshape, where it can
/// join the thunk that made the tensor.
bool sinkReshape(Rewriter& rewriter, const Node& node) {
  if (node.as<Elementwise>() == nullptr) return false;
  Values operands = rewriter.mapped(node.operands);
  const auto isTensor = [](Value operand) {
    return constantOf(operand) == nullptr || operand.count() != 1;
  };
  const auto tensor = std::ranges::find_if(operands, isTensor);
  if (tensor == operands.end() || producedBy<Reshape>(*tensor) == nullptr ||
      std::ranges::count_if(operands, isTensor) != 1 ||
      rewriter.uses().soleUser(node.operands[tensor - operands.begin()]) == nullptr) {
    return false;
  }
  Builder& b = rewriter.builder();
  const Value source = tensor->producer()->operands.front();
  for (Value& operand : operands) {
    operand = isTensor(operand) ? source : reshape(b, operand, Shape(source.rank(), 1));
  }
  rewriter.replace(node.result(), b.add(node.op, operands));
  return true;
}

}  // namespace

Graph sinkTransposes(Graph graph, const Target& target) {
  const auto sink = [&](Rewriter& rewriter, const Node& node) {
    return sinkTranspose(rewriter, node) ||
           (target.isCpu() &&
            (sinkThroughChannelNorm(rewriter, node) || sinkThroughGather(rewriter, node)));
  };
  if (has<Transpose>(graph)) graph = Rewriter::rewrite(graph, sink);
  if (has<Reshape>(graph)) graph = Rewriter::rewrite(graph, sinkReshape);
  return graph;
}

}  // namespace rlx::compiler
