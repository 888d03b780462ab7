#include "compiler/gradients/checkpoints.h"

#include <unordered_set>

#include "compiler/error.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/loops/loop_segments.h"

namespace rlx::compiler::gradients {
namespace {

/// Why the loop can't be cut; empty if it can.
std::string_view obstacleOf(const Node& node) {
  const Loop& op = *node.as<Loop>();
  if (op.conditional) return "its number of trips isn't known when it starts";
  if (!op.symbols.empty()) return "only its body knows the size of a scanned output";
  if (effectOf(node) != Effect::None) return "it draws random numbers or calls the host";
  return {};
}

void cut(Rewriter& rewriter, const Node& node, int64_t checkpoints) {
  Builder& b = rewriter.builder();
  const Loop& op = *node.as<Loop>();
  const Values operands = rewriter.mapped(node.operands);
  Values wholes;
  for (size_t index = 0; index < op.reversedInputs.size(); ++index) {
    wholes.push_back(inTripOrder(b, op, index, operands[op.carryCount + index]));
  }
  const auto segment = [&](const Segment& part) {
    const LoopInputs inputs{.maxTrips = part.trips,
                            .carries = part.carries,
                            .scanned = part.wholes,
                            .reversedStacks = op.reversedStacks};
    return buildLoop(b, inputs, [&](Value trip, const Values& carries, const Values& rows) {
      Values arguments = {add(b, trip, part.firstTrip)};
      arguments.insert(arguments.end(), carries.begin(), carries.end());
      arguments.insert(arguments.end(), rows.begin(), rows.end());
      return rewriter.inlineRegion(*node.regions.front(), arguments);
    });
  };
  const Dim length = maxOf(1, ceilDivide(op.maxTrips, checkpoints));
  const Values carries(operands.begin(), operands.begin() + op.carryCount);
  rewriter.replace(node.results, buildInSegments(b, op, carries, wholes, length, segment));
}

}  // namespace

Graph cutAtCheckpoints(const Graph& graph, const Targets& targets, int64_t checkpoints,
                       const Reporter& reporter) {
  const Activity activity(graph, targets);
  std::unordered_set<const Node*> noticed;
  return Rewriter::rewrite(graph, [&](Rewriter& rewriter, const Node& node) {
    const auto* op = node.as<Loop>();
    if (op == nullptr || !activity.has(node) || op->carryCount == 0 ||
        op->maxTrips.range().upper <= checkpoints) {
      return false;
    }
    const std::string_view obstacle = obstacleOf(node);
    if (obstacle.empty()) {
      cut(rewriter, node, checkpoints);
    } else if (reporter.notice && noticed.insert(&node).second) {
      reporter.notice(text("{}: every trip is saved in spite of --checkpoints, because {}",
                           node.origin->text(), obstacle));
    }
    return obstacle.empty();
  });
}

}  // namespace rlx::compiler::gradients
