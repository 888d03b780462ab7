#include "compiler/ir/has_node.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/dynamic/dynamic_slices.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/views.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/device/passes.h"

namespace rlx::compiler {
namespace {

/// A tensor in which the axes from the first to the last that have a start are merged into one, and
/// the places of a block along that one.
struct MergedAxes {
  int axis;
  Shape shape;
  Value places;
};

MergedAxes merge(Builder& b, const Shape& whole, const Shape& block, const std::vector<int>& axes,
                 const Values& starts) {
  const int first = axes.front();
  Dim extent = 1;
  Value places = dimScalar(b, 0);
  for (int axis = first; axis <= axes.back(); ++axis) {
    Value along = iota(b, block[axis]);
    if (starts[axis]) {
      along = add(b, along, clampedStarts(b, starts[axis], whole[axis], block[axis]));
    }
    places = add(b, unsqueeze(b, multiply(b, places, dimScalar(b, whole[axis])), -1), along);
    extent = extent * whole[axis];
  }
  Shape shape = whole;
  shape.erase(shape.begin() + first + 1, shape.begin() + axes.back() + 1);
  shape[first] = extent;
  return {first, shape, reshape(b, places, {places.count()})};
}

bool expand(Rewriter& rewriter, const Node& node) {
  const auto* read = node.as<DynamicSlice>();
  const auto* write = node.as<DynamicUpdateSlice>();
  if (read == nullptr && write == nullptr) return false;
  Builder& b = rewriter.builder();
  const Value block = read != nullptr ? node.result() : node.operand(1);
  const auto [axis, shape, places] =
      merge(b, node.operand(0).shape(), block.shape(),
            read != nullptr ? read->startAxes : write->startAxes, rewriter.mapped(startsOf(node)));
  const Value x = reshape(b, rewriter.mapped(node.operand(0)), shape);
  if (read != nullptr) {
    rewriter.replace(node.result(), gather(b, x, places, axis));
    return true;
  }
  Shape picked = shape;
  picked[axis] = places.count();
  Shape alone(shape.size(), 1);
  alone[axis] = places.count();
  const Value indices = broadcastTo(b, reshape(b, places, alone), picked);
  const Value updates = reshape(b, rewriter.mapped(block), picked);
  rewriter.replace(node.result(),
                   scatterElements(b, x, indices, updates, axis, ScatterMode::Replace));
  return true;
}

}  // namespace

Graph expandDynamicSlices(Graph graph) {
  if (!has<DynamicSlice>(graph) && !has<DynamicUpdateSlice>(graph)) return graph;
  return Rewriter::rewrite(graph, expand);
}

}  // namespace rlx::compiler
