#include <algorithm>

#include "compiler/ir/has_node.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/views.h"
#include "compiler/ir/program_builder.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/loops/loop_analysis.h"
#include "compiler/passes/loops/passes.h"

namespace rlx::compiler {
namespace {

constexpr int64_t kMaxResultingNodes = 4096;
/// Up to this many trips, fusing the end of one with the start of the next outweighs the code.
constexpr int64_t kFewTrips = 8;

bool pays(const Uses& uses, const Node& node, int64_t trips) {
  const Region& body = *node.regions.front();
  const std::span scanned = std::span(node.operands).subspan(node.as<Loop>()->carryCount);
  // A purely elementwise body already runs inside one kernel.
  if (trips > 1 && uses.users(body.parameters.front()).empty() &&
      std::ranges::all_of(body.nodes, [](const auto& inner) { return isElementwise(*inner); })) {
    return false;
  }
  return trips <= kFewTrips || !uses.users(body.parameters.front()).empty() ||
         std::ranges::any_of(scanned, constantOf);
}

bool canUnroll(const Node& node, int64_t maxTrips) {
  const Loop& op = *node.as<Loop>();
  const Region& body = *node.regions.front();
  // A draw that turned out dead in one copy would shift the stream of all the later ones.
  if (op.conditional || !op.maxTrips.isConstant() || op.maxTrips == 0 ||
      op.maxTrips.constant() > maxTrips || !op.symbols.empty() || definesSymbols(body) ||
      effectOf(node) == Effect::Draws) {
    return false;
  }
  int64_t nodes = 0;
  bool nestsALoop = false;
  forEachNode(body, [&](const Node& inner) {
    ++nodes;
    nestsALoop = nestsALoop || inner.as<Loop>() != nullptr;
  });
  return !nestsALoop && std::max<int64_t>(nodes, 1) <= kMaxResultingNodes / op.maxTrips.constant();
}

void unroll(Rewriter& rewriter, const Node& node) {
  const Loop& op = *node.as<Loop>();
  const int64_t trips = op.maxTrips.constant();
  Builder& b = rewriter.builder();
  const Values operands = rewriter.mapped(node.operands);
  Values results(operands.begin(), operands.begin() + op.carryCount);
  std::vector<Values> stacks(op.stackShapes.size());
  for (int64_t trip = 0; trip < trips; ++trip) {
    Values arguments = {dimScalar(b, trip)};
    arguments.insert(arguments.end(), results.begin(), results.end());
    for (size_t index = 0; index < op.reversedInputs.size(); ++index) {
      const int64_t row = op.reversedInputs[index] ? trips - 1 - trip : trip;
      arguments.push_back(squeeze(b, sliceAxis(b, operands[op.carryCount + index], 0, row, 1), 0));
    }
    results = rewriter.inlineRegion(*node.regions.front(), arguments);
    b.setOrigin(node.origin);
    for (size_t index = 0; index < stacks.size(); ++index) {
      stacks[index].push_back(unsqueeze(b, results[op.carryCount + index], 0));
    }
    results.resize(op.carryCount);
  }
  for (size_t index = 0; index < stacks.size(); ++index) {
    if (op.reversedStacks[index]) std::ranges::reverse(stacks[index]);
    results.push_back(concat(b, stacks[index], 0));
  }
  rewriter.replace(node.results, results);
}

/// Takes the branch of a Case whose index unrolling has made constant.
bool inlineKnownBranch(Rewriter& rewriter, const Node& node) {
  const Tensor* index = constantOf(rewriter.mapped(node.operand(0)));
  if (index == nullptr || !node.as<Case>()->symbols.empty()) return false;
  const int64_t last = std::ssize(node.regions) - 1;
  const Region& branch = *node.regions[std::clamp<int64_t>(index->integers().front(), 0, last)];
  if (!branch.failure.empty()) return false;
  rewriter.replace(node.results, rewriter.inlineRegion(branch, {}));
  return true;
}

}  // namespace

Graph unrollLoops(Graph graph, int maxTrips) {
  if (!has<Loop>(graph)) return graph;
  return Rewriter::rewrite(graph, [&](Rewriter& rewriter, const Node& node) {
    if (node.as<Case>() != nullptr) return inlineKnownBranch(rewriter, node);
    const auto* op = node.as<Loop>();
    if (op == nullptr || !canUnroll(node, maxTrips) ||
        !pays(rewriter.uses(), node, op->maxTrips.constant())) {
      return false;
    }
    unroll(rewriter, node);
    return true;
  });
}

}  // namespace rlx::compiler
