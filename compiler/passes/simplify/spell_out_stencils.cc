#include <algorithm>

#include "compiler/ir/has_node.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/simplify/passes.h"

namespace rlx::compiler {
namespace {

constexpr int64_t kMostTaps = 49;

bool isStencil(const Node& node) {
  const auto* conv = node.as<Conv>();
  if (conv == nullptr) return false;
  const Value weights = node.operand(1);
  const auto isBorder = [](Dim width) { return width.range().lower >= 0; };
  return weights.dim(-1) == 1 && weights.dim(-2) == 1 && constantsOf(weights.shape()) &&
         weights.count() != 0 && weights.count().constant() <= kMostTaps &&
         std::ranges::all_of(conv->sliding.padBefore, isBorder) &&
         std::ranges::all_of(conv->sliding.padAfter, isBorder);
}

Value sumOfShifts(Builder& b, Value x, Value weights, const Sliding& sliding, const Shape& shape) {
  const auto inAllAxes = [](Shape widths) {
    widths.insert(widths.begin(), 0);
    widths.emplace_back(0);
    return widths;
  };
  x = pad(b, x, scalarLike(b, 0, x), inAllAxes(sliding.padBefore), inAllAxes(sliding.padAfter));
  Value sum;
  for (int64_t tap = 0; tap < weights.count().constant(); ++tap) {
    Value shifted = x;
    Value weight = weights;
    int64_t rest = tap;
    for (int axis = sliding.rank() - 1; axis >= 0; --axis) {
      const int64_t position = rest % weights.dim(axis).constant();
      rest /= weights.dim(axis).constant();
      shifted = sliceAxis(b, shifted, axis + 1, position * sliding.dilations[axis], shape[axis + 1],
                          sliding.strides[axis]);
      weight = sliceAxis(b, weight, axis, position, 1);
    }
    const Value term = multiply(b, shifted, weight);
    sum = sum ? add(b, sum, term) : term;
  }
  return sum;
}

}  // namespace

Graph spellOutStencils(Graph graph) {
  if (!hasNode(graph, isStencil)) return graph;
  return Rewriter::rewrite(graph, [](Rewriter& rewriter, const Node& node) {
    if (!isStencil(node)) return false;
    const Values operands = rewriter.mapped(node.operands);
    rewriter.replace(node.result(), sumOfShifts(rewriter.builder(), operands[0], operands[1],
                                                node.as<Conv>()->sliding, node.result().shape()));
    return true;
  });
}

}  // namespace rlx::compiler
