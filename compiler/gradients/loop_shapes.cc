#include "compiler/gradients/loop_shapes.h"

#include <algorithm>

#include "compiler/gradients/sweep.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler::gradients {
namespace {

/// Makes one of the loop's symbols an ordinary one, which is given `value` before the loop. The
/// nodes that mention it can then stay as they are.
void pin(Builder& b, Loop& op, Dim symbol, Dim value) {
  if (std::erase(op.symbols, symbol) == 0) return;
  b.addNodeWithoutResults(ReadDims{{symbol}}, {dimVector(b, {value})});
}

/// Pins the extents of the carries, and those of the stacks' rows that follow from them.
Loop pinExtents(Builder& b, const Node& node) {
  const Region& body = *node.regions.front();
  Loop op = *node.as<Loop>();
  for (int index = 0; index < op.carryCount; ++index) {
    for (int axis = 0; axis < node.results[index].rank(); ++axis) {
      pin(b, op, node.results[index].dim(axis), node.operands[index].dim(axis));
    }
  }
  for (size_t index = op.carryCount; index < node.results.size(); ++index) {
    const Value row = body.results[index];
    if (needsRegion(row.shape(), body)) continue;
    for (int axis = 0; axis < row.rank(); ++axis) {
      pin(b, op, node.results[index].dim(1 + axis), row.dim(axis));
    }
  }
  return op;
}

Value keepShape(Builder& b, const Node& node, Value next, const Shape& shape) {
  for (int axis = 0; axis < next.rank(); ++axis) {
    const Dim stays = isEqual(next.dim(axis), shape[axis]);
    if (stays == 0)
      failWithoutGradient(node, "a carried value changes its shape from trip to trip");
    b.require(stays, "a carried extent changes from {} to {}, so the loop has no gradient",
              {shape[axis], next.dim(axis)});
  }
  return reshape(b, next, shape);
}

void pinLoop(Rewriter& rewriter, const Node& node) {
  Builder& b = rewriter.builder();
  const Region& body = *node.regions.front();
  const Loop op = pinExtents(b, node);
  Values operands = rewriter.mapped(node.operands);
  for (int index = 0; index < op.carryCount; ++index) {
    operands[index] = reshape(b, operands[index], node.results[index].shape());
  }
  Regions regions;
  regions.push_back(b.buildRegion(typesOf(body.parameters), [&](const Values& parameters) {
    Values results = rewriter.inlineRegion(body, parameters);
    b.setOrigin(node.origin);
    for (int index = 0; index < std::ssize(results); ++index) {
      const Shape& shape = node.results[index].shape();
      if (index < op.carryCount) {
        results[index] = keepShape(b, node, results[index], shape);
      } else if (!needsRegion(results[index].shape(), body)) {
        results[index] = reshape(b, results[index], {shape.begin() + 1, shape.end()});
      }
    }
    return results;
  }));
  rewriter.replace(node.results, b.addNode(op, operands, std::move(regions)));
}

}  // namespace

Graph pinCarries(const Graph& graph, const Targets& targets) {
  const Activity activity(graph, targets);
  return Rewriter::rewrite(graph, [&](Rewriter& rewriter, const Node& node) {
    const auto* op = node.as<Loop>();
    if (op == nullptr || op->symbols.empty() || !activity.has(node)) return false;
    pinLoop(rewriter, node);
    return true;
  });
}

bool needsRegion(const Shape& shape, const Region& region) {
  const auto isUsed = [&](Dim symbol) {
    return std::ranges::any_of(
        shape, [&](Dim extent) { return std::ranges::count(symbolsOf(extent), symbol) > 0; });
  };
  return std::ranges::any_of(region.nodes, [&](const auto& node) {
    return std::ranges::any_of(node->op.definedSymbols(), isUsed);
  });
}

}  // namespace rlx::compiler::gradients
