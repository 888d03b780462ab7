#include <algorithm>
#include <utility>

#include "compiler/compose/index_ranges.h"
#include "compiler/ir/has_node.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/dynamic/dynamic_slices.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/views.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/simplify/index_boxes.h"
#include "compiler/passes/simplify/passes.h"

namespace rlx::compiler {
namespace {

/// It asks about the values of the new graph, so that one simplification leads to the next.
class IndexSimplifier {
 public:
  explicit IndexSimplifier(const Graph& graph) : ranges_(graph) {}

  bool rewrite(Rewriter& rewriter, const Node& node) {
    if (node.as<Loop>() != nullptr) {
      copyLoop(rewriter, node);
      return true;
    }
    const Value simpler = simplified(rewriter.builder(), node, rewriter.mapped(node.operands));
    if (simpler) rewriter.replace(node.result(), simpler);
    return static_cast<bool>(simpler);
  }

 private:
  void copyLoop(Rewriter& rewriter, const Node& node) {
    const Loop& op = *node.as<Loop>();
    const Region& body = *node.regions.front();
    const Values operands = rewriter.mapped(node.operands);
    Builder& b = rewriter.builder();
    Regions regions;
    regions.push_back(b.buildRegion(typesOf(body.parameters), [&](const Values& parameters) {
      ranges_.assumeTrip(parameters.front(), op.maxTrips);
      for (size_t row = op.carryCount; row < operands.size(); ++row) {
        ranges_.assume(parameters[1 + row], ranges_.boundsOf(operands[row]));
      }
      return rewriter.inlineRegion(body, parameters);
    }));
    rewriter.replace(node.results, b.addNode(op, operands, std::move(regions)));
  }

  /// Null where the node stays as it is.
  Value simplified(Builder& b, const Node& node, const Values& operands) {
    if (const auto* op = node.as<Elementwise>()) return decided(b, *op, operands, node.result());
    if (const auto* op = node.as<ScatterTuples>()) return scatteredBlock(b, *op, operands);
    if (const auto* op = node.as<Gather>()) return gatheredBlock(b, *op, operands[0], operands[1]);
    return {};
  }

  /// A comparison, a cast, Min or Max whose outcome the bounds of its operands decide.
  Value decided(Builder& b, const Elementwise& op, const Values& operands, Value old) {
    if (op.function == Function::Equal && operands[0] == operands[1] &&
        isInteger(operands[0].element())) {
      return broadcastTo(b, scalar(b, 1, op.element), old.shape());
    }
    if (op.element == ElementType::Bool) {
      const Value result = b.add(op, operands);
      const Bounds bounds = ranges_.boundsOf(result);
      if (bounds.lowest != bounds.highest || !bounds.lowest.isConstant()) return result;
      return broadcastTo(b, dimScalar(b, bounds.lowest, op.element), old.shape());
    }
    if (op.function == Function::Cast) return beforeRoundTrip(operands[0], op.element);
    if (op.function != Function::Min && op.function != Function::Max) return {};
    for (const size_t side : {0, 1}) {
      const Dim highest = ranges_.boundsOf(operands[side]).highest;
      if (isAtMost(highest, ranges_.boundsOf(operands[1 - side]).lowest) != 1) continue;
      return broadcastTo(b, operands[op.function == Function::Min ? side : 1 - side], old.shape());
    }
    return {};
  }

  /// What `x` was cast from, if that has this type and lost nothing.
  Value beforeRoundTrip(Value x, ElementType element) {
    const Node* inner = appliedBy(x, Function::Cast);
    const bool isExact = inner != nullptr && element == ElementType::Int64 &&
                         inner->operand(0).element() == element &&
                         ranges_.fits(ranges_.boundsOf(inner->operand(0)), x.element());
    return isExact ? inner->operand(0) : Value();
  }

  /// The box with a start and an extent for every axis of x, where it has those from `axis` on.
  /// Empty unless it provably lies inside x: a table's indices would wrap around, or fail the run.
  std::optional<IndexBox> blockOf(Builder& b, Value x, Value table, int axis, int64_t depth) {
    const std::optional<IndexBox> box = boxOf(b, table, depth);
    if (!box) return {};
    IndexBox block{Values(x.rank()), x.shape()};
    for (int entry = 0; entry < depth; ++entry, ++axis) {
      block.starts[axis] = box->starts[entry];
      block.shape[axis] = box->shape[entry];
      const Dim last = x.dim(axis) - block.shape[axis];
      if (isAtMost(0, last) == 0 || !ranges_.boundsOf(block.starts[axis]).isWithin(0, last))
        return {};
    }
    return block;
  }

  Value scatteredBlock(Builder& b, const ScatterTuples& op, const Values& operands) {
    const Value x = operands[0];
    const bool adds = op.mode == ScatterMode::Add && x.element() != ElementType::Bool;
    if (op.batchAxes != 0 || (op.mode != ScatterMode::Replace && !adds)) return {};
    const std::optional<IndexBox> block =
        blockOf(b, x, operands[1], 0, operands[1].dim(-1).constant());
    if (!block) return {};
    Value update = reshape(b, operands[2], block->shape);
    if (adds) update = add(b, dynamicSlice(b, x, block->starts, block->shape), update);
    return dynamicUpdateSlice(b, x, update, block->starts);
  }

  Value gatheredBlock(Builder& b, const Gather& op, Value x, Value indices) {
    if (indices.count() == 1) return {};
    const std::optional<IndexBox> block = blockOf(b, x, indices, op.axis, 1);
    if (block) return dynamicSlice(b, x, block->starts, block->shape);
    // Exporters reverse an axis so.
    const Tensor* table = constantOf(indices);
    const Dim extent = x.dim(op.axis);
    if (table == nullptr || extent != table->count() || extent == 0) return {};
    int64_t expected = table->count();
    const auto isNext = [&](int64_t index) { return index == --expected; };
    if (!std::ranges::all_of(table->integers(), isNext)) return {};
    return sliceAxis(b, x, op.axis, extent - 1, extent, -1);
  }

  IndexRanges ranges_;
};

bool mayGain(const Node& node) {
  if (node.as<Gather>() != nullptr) return constantOf(node.operand(1)) != nullptr;
  return node.as<Loop>() != nullptr || node.as<ScatterTuples>() != nullptr ||
         node.as<DynamicSlice>() != nullptr || node.as<DynamicUpdateSlice>() != nullptr;
}

}  // namespace

Graph simplifyIndices(Graph graph) {
  if (!hasNode(graph, mayGain)) return graph;
  IndexSimplifier simplifier(graph);
  return Rewriter::rewrite(graph, std::bind_front(&IndexSimplifier::rewrite, &simplifier));
}

}  // namespace rlx::compiler
