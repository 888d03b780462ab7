#include <algorithm>
#include <functional>

#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/simplify/passes.h"

namespace rlx::compiler {
namespace {

double likelyLength(const Shape& shape, AxisRun run) {
  constexpr double kUnknownExtent = 32;
  double length = 1;
  for (int axis = run.first; axis < run.end; ++axis) {
    length *=
        shape[axis].isConstant() ? static_cast<double>(shape[axis].constant()) : kUnknownExtent;
  }
  return length;
}

Value reduceRunByRun(Builder& b, const Reduce& whole, Value x, std::vector<AxisRun> runs) {
  // Only the first step reads the whole tensor, so it should leave the least for the others.
  const Shape shape = x.shape();
  std::ranges::stable_sort(runs, std::greater<>(),
                           [&](AxisRun run) { return likelyLength(shape, run); });

  // Means of equal numbers of floats can be averaged, but those of integers have been truncated.
  const bool isMean = whole.reduction == Reduction::Mean;
  const bool dividesLast = isMean && !isFloat(x.element());
  // An extreme needs no wider type, and that of an empty axis depends on its type.
  const bool isExtreme = whole.reduction == Reduction::Max || whole.reduction == Reduction::Min;
  Reduction reduction = dividesLast ? Reduction::Sum : whole.reduction;
  Dim count = 1;
  for (const AxisRun run : runs) {
    x = (isExtreme ? reduce : reduceWidened)(b, x, reduction, axisRange(run.first, run.end));
    if (!isMean) reduction = combinerOf(reduction);
    count = count * shapeAround(shape, run)[1];
  }
  if (dividesLast) x = divide(b, x, dimScalar(b, maxOf(count, 1), x.element()));
  return cast(b, x, whole.element);
}

std::vector<AxisRun> runsToSplit(const Node& node) {
  const auto* whole = node.as<Reduce>();
  if (whole == nullptr) return {};
  std::vector<AxisRun> runs = runsOf(whole->reducedAxes, node.operand(0).shape());
  if (runs.size() == 1) runs.clear();
  return runs;
}

}  // namespace

Graph splitReductions(Graph graph) {
  bool isNeeded = false;
  forEachNode(graph.body(), [&](const Node& node) { isNeeded |= !runsToSplit(node).empty(); });
  if (!isNeeded) return graph;
  return Rewriter::rewrite(graph, [](Rewriter& rewriter, const Node& node) {
    const std::vector<AxisRun> runs = runsToSplit(node);
    if (runs.empty()) return false;
    const Value x = rewriter.mapped(node.operand(0));
    rewriter.replace(node.result(),
                     reduceRunByRun(rewriter.builder(), *node.as<Reduce>(), x, runs));
    return true;
  });
}

}  // namespace rlx::compiler
