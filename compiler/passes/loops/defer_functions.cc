#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "compiler/ir/has_node.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/loops/batching.h"
#include "compiler/passes/loops/loop_analysis.h"
#include "compiler/passes/loops/loop_segments.h"
#include "compiler/passes/loops/passes.h"

namespace rlx::compiler {
namespace {

/// A longer row fills a vector by itself.
constexpr int64_t kLongestRow = 3;
constexpr int64_t kFewestTrips = 64;
/// What is stacked instead may take this many times the memory.
constexpr int64_t kMostGrowth = 2;

/// The part of a body that only its stacks need.
struct Tail {
  std::vector<const Node*> nodes;
  Values sources;  ///< The values of the body that those use, but for its rows.
};

bool isCostly(const Node* node) {
  const auto* step = node->as<Elementwise>();
  return step != nullptr && step->function >= Function::Exp && step->function <= Function::ErfInv;
}

bool isShort(Value value) {
  return value.count().range().upper <= kLongestRow && value.rank() < kMaxRank;
}

Tail tailOf(const Uses& uses, const Loop& op, const Region& body) {
  const auto carries = std::span(body.results).first(op.carryCount);
  const auto rows = std::span(body.parameters).subspan(1 + op.carryCount);
  std::unordered_set<const Node*> chosen;
  const auto isChosen = [&](const Node* node) { return chosen.contains(node); };
  for (auto next = body.nodes.rbegin(); next != body.nodes.rend(); ++next) {
    const Node& node = **next;
    const auto isOfBody = [&](Value operand) { return operand.region() == &body; };
    if ((node.as<Elementwise>() != nullptr || node.as<Reshape>() != nullptr) &&
        !node.op.mayFail(node) && isShort(node.result()) &&
        std::ranges::any_of(node.operands, isOfBody) &&
        std::ranges::count(carries, node.result()) == 0 &&
        std::ranges::all_of(uses.users(node.result()), isChosen)) {
      chosen.insert(&node);
    }
  }
  Tail tail;
  Dim room = 0;
  for (const auto& node : body.nodes) {
    if (!isChosen(node.get())) continue;
    tail.nodes.push_back(node.get());
    const Value result = node->result();
    if (uses.isRegionResult(result))
      room = room + result.count() * elementSize(result.element()) * kMostGrowth;
    for (const Value operand : node->operands) {
      if (operand.region() != &body || isChosen(operand.producer()) ||
          std::ranges::count(rows, operand) > 0 || std::ranges::count(tail.sources, operand) > 0) {
        continue;
      }
      tail.sources.push_back(operand);
      room = room - operand.count() * elementSize(operand.element());
    }
  }
  return isAtMost(0, room) == 1 && std::ranges::any_of(tail.nodes, isCostly) ? tail : Tail();
}

void emit(Rewriter& rewriter, const Node& node, const Tail& tail) {
  const Loop& op = *node.as<Loop>();
  const Region& body = *node.regions.front();
  Builder& b = rewriter.builder();
  const Values operands = rewriter.mapped(node.operands);
  const auto firstScanned = operands.begin() + op.carryCount;
  const LoopInputs inputs{.maxTrips = op.maxTrips,
                          .carries = {operands.begin(), firstScanned},
                          .scanned = {firstScanned, operands.end()},
                          .reversedInputs = op.reversedInputs,
                          .reversedStacks = op.reversedStacks};
  Values results = buildLoop(b, inputs, [&](Value trip, const Values& carries, const Values& rows) {
    Values arguments = {trip};
    arguments.insert(arguments.end(), carries.begin(), carries.end());
    arguments.insert(arguments.end(), rows.begin(), rows.end());
    Values next = rewriter.inlineRegion(body, arguments);
    for (const Value source : tail.sources) next.push_back(rewriter.mapped(source));
    return next;
  });

  // For values of the body: what they were on every trip, in the order of the trips.
  std::unordered_map<uint32_t, Value> histories;
  for (size_t index = 0; index < inputs.scanned.size(); ++index) {
    histories[body.parameters[1 + op.carryCount + index].id()] =
        inTripOrder(b, op, index, inputs.scanned[index]);
  }
  for (size_t index = 0; index < tail.sources.size(); ++index) {
    histories[tail.sources[index].id()] = results[node.results.size() + index];
  }
  for (const Node* step : tail.nodes) {
    std::vector<bool> hasAxis;
    Values arguments;
    for (const Value operand : step->operands) {
      hasAxis.push_back(operand.region() == &body);
      arguments.push_back(hasAxis.back() ? histories.at(operand.id()) : rewriter.mapped(operand));
    }
    b.setOrigin(step->origin);
    const Value all = histories[step->result().id()] = batched(b, *step, arguments, hasAxis);
    for (size_t stack = 0; stack < op.reversedStacks.size(); ++stack) {
      if (body.results[op.carryCount + stack] != step->result()) continue;
      results[op.carryCount + stack] =
          op.reversedStacks[stack] ? sliceAxis(b, all, 0, op.maxTrips - 1, op.maxTrips, -1) : all;
    }
  }
  rewriter.replace(node.results, results);
}

}  // namespace

Graph deferFunctions(Graph graph) {
  if (!has<Loop>(graph)) return graph;
  bool hasDeferred = false;
  Graph rewritten = Rewriter::rewrite(graph, [&](Rewriter& rewriter, const Node& node) {
    const auto* op = node.as<Loop>();
    if (op == nullptr || op->conditional || !op->symbols.empty() ||
        op->maxTrips.range().upper < kFewestTrips || definesSymbols(*node.regions.front())) {
      return false;
    }
    const Tail tail = tailOf(rewriter.uses(), *op, *node.regions.front());
    if (tail.nodes.empty()) return false;
    emit(rewriter, node, tail);
    hasDeferred = true;
    return true;
  });
  return hasDeferred ? pruneLoops(std::move(rewritten)) : std::move(graph);
}

}  // namespace rlx::compiler
