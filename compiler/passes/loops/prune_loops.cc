#include <map>
#include <utility>

#include "compiler/ir/has_node.h"
#include "compiler/ir/ops/views.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/loops/loop_analysis.h"
#include "compiler/passes/loops/passes.h"

namespace rlx::compiler {
namespace {

/// The parts of a loop that remain, as values of the old graph.
struct Remainder {
  Loop op;
  Values operands;
  Values parameters;
  Values bodyResults;
  Values results;
  /// Stacks, each with an equal one among `results`.
  std::vector<std::pair<Value, Value>> repeats;
};

bool isUsed(const Uses& uses, Value value) {
  return uses.isRegionResult(value) || !uses.users(value).empty();
}

void keepCarries(Rewriter& rewriter, const Node& node, Remainder& kept) {
  const Loop& op = *node.as<Loop>();
  const Region& body = *node.regions.front();
  for (int index = 0; index < op.carryCount; ++index) {
    const Value parameter = body.parameters[1 + index];
    const Value result = node.results[index];
    const bool isPinned = (op.conditional && index == 0) || op.dependsOnRun(result.shape());
    if (!isPinned && body.results[index] == parameter) {
      const Value initial = rewriter.mapped(node.operands[index]);
      rewriter.replace(parameter, initial);
      rewriter.replace(result, initial);
    } else if (isPinned || isUsed(rewriter.uses(), parameter) || isUsed(rewriter.uses(), result)) {
      ++kept.op.carryCount;
      kept.operands.push_back(node.operands[index]);
      kept.parameters.push_back(parameter);
      kept.bodyResults.push_back(body.results[index]);
      kept.results.push_back(result);
    }
  }
}

void keepScannedInputs(const Uses& uses, const Node& node, Remainder& kept) {
  const Loop& op = *node.as<Loop>();
  for (size_t index = op.carryCount; index < node.operands.size(); ++index) {
    const Value row = node.regions.front()->parameters[1 + index];
    if (!isUsed(uses, row)) continue;
    kept.operands.push_back(node.operands[index]);
    kept.parameters.push_back(row);
    kept.op.reversedInputs.push_back(op.reversedInputs[index - op.carryCount]);
  }
}

void keepStacks(const Uses& uses, const Node& node, Remainder& kept) {
  const Loop& op = *node.as<Loop>();
  const Region& body = *node.regions.front();
  const bool hasOuterShapes = op.symbols.empty() && !definesSymbols(body);
  std::map<std::pair<uint32_t, bool>, Value> stacksByRow;
  for (size_t index = op.carryCount; index < node.results.size(); ++index) {
    const Value stack = node.results[index];
    if (!op.dependsOnRun(stack.shape()) && !isUsed(uses, stack)) continue;
    Value row = body.results[index];
    Shape shape = stack.shape();
    if (hasOuterShapes && producedBy<Reshape>(row) != nullptr) {
      const Value source = row.producer()->operands.front();
      if (source.count() == row.count() && source.rank() < kMaxRank) {
        row = source;
        shape = row.shape();
        shape.insert(shape.begin(), op.maxTrips);
      }
    }
    const bool isReversed = op.reversedStacks[index - op.carryCount];
    const auto [first, isNew] = stacksByRow.try_emplace({row.id(), isReversed}, stack);
    if (!isNew && hasOuterShapes) {
      kept.repeats.emplace_back(stack, first->second);
      continue;
    }
    kept.bodyResults.push_back(row);
    kept.results.push_back(stack);
    kept.op.stackShapes.push_back(shape);
    kept.op.reversedStacks.push_back(isReversed);
  }
}

bool prune(Rewriter& rewriter, const Node& node) {
  const auto* op = node.as<Loop>();
  if (op == nullptr) return false;
  const Region& body = *node.regions.front();
  Remainder kept{
      .op = {.maxTrips = op->maxTrips, .conditional = op->conditional, .symbols = op->symbols},
      .parameters = {body.parameters.front()}};
  keepCarries(rewriter, node, kept);
  keepScannedInputs(rewriter.uses(), node, kept);
  keepStacks(rewriter.uses(), node, kept);

  Builder& b = rewriter.builder();
  Regions regions;
  regions.push_back(b.buildRegion(typesOf(kept.parameters), [&](const Values& parameters) {
    rewriter.replace(kept.parameters, parameters);
    rewriter.rewriteNodes(body);
    return rewriter.mapped(kept.bodyResults);
  }));
  rewriter.replace(kept.results,
                   b.addNode(kept.op, rewriter.mapped(kept.operands), std::move(regions)));
  for (const auto& [repeat, first] : kept.repeats) rewriter.replace(repeat, rewriter.mapped(first));
  return true;
}

}  // namespace

Graph pruneLoops(Graph graph) {
  return has<Loop>(graph) ? Rewriter::rewrite(graph, prune) : std::move(graph);
}

}  // namespace rlx::compiler
