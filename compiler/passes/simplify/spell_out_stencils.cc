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
constexpr int64_t kFewOutputs = 4;
constexpr int64_t kManyInputs = 16;

int64_t tapsOf(Value weights) {
  return product(std::span(weights.shape()).first(weights.rank() - 2)).constant();
}

bool hasFewTaps(const Node& node) {
  const auto* conv = node.as<Conv>();
  if (conv == nullptr) return false;
  const Value weights = node.operand(1);
  const auto isBorder = [](Dim width) { return width.range().lower >= 0; };
  return constantsOf(weights.shape()) && weights.count() != 0 && tapsOf(weights) <= kMostTaps &&
         std::ranges::all_of(conv->sliding.padBefore, isBorder) &&
         std::ranges::all_of(conv->sliding.padAfter, isBorder);
}

bool isStencil(const Node& node) {
  return hasFewTaps(node) && node.operand(1).dim(-1) == 1 && node.operand(1).dim(-2) == 1;
}

/// As the last layer of a vocoder or an image generator, which would waste most of each vector.
/// The product that replaces it is no larger than its input.
bool hasFewOutputs(const Node& node) {
  if (!hasFewTaps(node) || constantOf(node.operand(1)) == nullptr) return false;
  const Conv& conv = *node.as<Conv>();
  const Value weights = node.operand(1);
  return conv.groups == 1 && weights.element() == ElementType::Float32 &&
         weights.dim(-1).constant() <= kFewOutputs && weights.dim(-2).constant() >= kManyInputs &&
         tapsOf(weights) > 2 &&
         tapsOf(weights) * weights.dim(-1).constant() <= weights.dim(-2).constant() &&
         std::ranges::count(conv.sliding.strides, 1) == conv.sliding.rank();
}

/// The sum over the taps of `termOf(tap, shifted)`, with the pixels of x that lie under that tap.
Value sumOfShifts(Builder& b, const Node& node, Value x, const auto& termOf) {
  const Sliding& sliding = node.as<Conv>()->sliding;
  const Value weights = node.operand(1);
  const auto inAllAxes = [](Shape widths) {
    widths.insert(widths.begin(), 0);
    widths.emplace_back(0);
    return widths;
  };
  x = pad(b, x, scalarLike(b, 0, x), inAllAxes(sliding.padBefore), inAllAxes(sliding.padAfter));
  Value sum;
  for (int64_t tap = 0; tap < tapsOf(weights); ++tap) {
    Value shifted = x;
    int64_t rest = tap;
    for (int axis = sliding.rank() - 1; axis >= 0; --axis) {
      const int64_t position = rest % weights.dim(axis).constant();
      rest /= weights.dim(axis).constant();
      shifted = sliceAxis(b, shifted, axis + 1, position * sliding.dilations[axis],
                          node.result().dim(axis + 1), sliding.strides[axis]);
    }
    const Value term = termOf(tap, shifted);
    sum = sum ? add(b, sum, term) : term;
  }
  return sum;
}

Value spellOutStencil(Builder& b, const Node& node, Value x, Value weights) {
  return sumOfShifts(b, node, x, [&](int64_t tap, Value shifted) {
    Value weight = weights;
    for (int axis = weights.rank() - 3; axis >= 0; --axis) {
      weight = sliceAxis(b, weight, axis, tap % weights.dim(axis).constant(), 1);
      tap /= weights.dim(axis).constant();
    }
    return multiply(b, shifted, weight);
  });
}

Value sumOfColumns(Builder& b, const Node& node, Value x, Value weights) {
  const Dim outputs = weights.dim(-1);
  const Value columns = matMul(b, x, flatten(b, moveAxis(b, weights, -2, 0), 1));
  return sumOfShifts(b, node, columns, [&](int64_t tap, Value shifted) {
    return sliceAxis(b, shifted, x.rank() - 1, outputs * tap, outputs);
  });
}

bool isSpelledOut(const Node& node) {
  return isStencil(node) || hasFewOutputs(node);
}

}  // namespace

Graph spellOutStencils(Graph graph) {
  if (!hasNode(graph, isSpelledOut)) return graph;
  return Rewriter::rewrite(graph, [](Rewriter& rewriter, const Node& node) {
    if (!isSpelledOut(node)) return false;
    const Values operands = rewriter.mapped(node.operands);
    const auto spellOut = isStencil(node) ? spellOutStencil : sumOfColumns;
    rewriter.replace(node.result(), spellOut(rewriter.builder(), node, operands[0], operands[1]));
    return true;
  });
}

}  // namespace rlx::compiler
