#include <algorithm>
#include <utility>

#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/loops/append_in_place.h"
#include "compiler/passes/loops/passes.h"

namespace rlx::compiler {
namespace {

constexpr int64_t kFirstRoundTrips = 8;

// The outer loop carries these, then the old carries, then the old stacks so far.
constexpr int kGoesOn = 0;
constexpr int kTripsMade = 1;  ///< A length marker.
constexpr int kOwnCarries = 2;

bool needsRounds(const Node& node) {
  const auto* loop = node.as<Loop>();
  if (loop == nullptr || !loop->conditional || !loop->reversedInputs.empty()) return false;
  const auto hasOpenRows = [&](const Shape& stack) {
    return loop->dependsOnRun({stack.begin() + 1, stack.end()});
  };
  return std::ranges::none_of(loop->stackShapes, hasOpenRows) &&
         std::ranges::count(loop->reversedStacks, true) == 0 && lacksModestBound(node);
}

Values buildRound(Rewriter& rewriter, const Node& node, const Values& carries) {
  Builder& b = rewriter.builder();
  const Region& body = *node.regions.front();
  Loop round = *node.as<Loop>();
  const Dim allTrips = round.maxTrips;
  const Dim made = carries[kTripsMade].dim(0);
  round.maxTrips = clamp(allTrips - made, 0, minOf(made + kFirstRoundTrips, kMostReservedTrips));
  const Value firstTrip = dimScalar(b, made);
  Regions regions;
  regions.push_back(b.buildRegion(typesOf(body.parameters), [&](Values parameters) {
    parameters.front() = add(b, parameters.front(), firstTrip);
    return rewriter.inlineRegion(body, parameters);
  }));
  const auto first = carries.begin() + kOwnCarries;
  Values results = b.addNode(round, {first, first + round.carryCount}, std::move(regions));
  for (int stack = round.carryCount; stack < std::ssize(results); ++stack) {
    results[stack] = concat(b, {first[stack], results[stack]}, 0);
  }
  // A round that leaves the condition true has made all its trips.
  const Dim nextMade = made + round.maxTrips;
  const Value hasTripsLeft = dimScalar(b, isLess(nextMade, allTrips), ElementType::Bool);
  const Value goesOn = applyFunction(b, Function::And, {results[kGoesOn], hasTripsLeft});
  results.insert(results.begin(), {goesOn, lengthMarker(b, nextMade)});
  return results;
}

/// What follows the loop knows its symbols, which the inner loop has kept to itself.
void defineSymbolsAgain(Builder& b, const Node& node, const Values& results) {
  Shape symbols;
  Shape values;
  for (const Value old : node.results) {
    for (int axis = 0; axis < old.rank(); ++axis) {
      const Dim extent = old.dim(axis);
      if (!node.as<Loop>()->dependsOnRun({extent}) || std::ranges::count(symbols, extent) > 0) {
        continue;
      }
      symbols.push_back(extent);
      values.push_back(results[old.position()].dim(axis));
    }
  }
  b.addNodeWithoutResults(ReadDims{symbols}, {dimVector(b, values)});
}

bool splitIntoRounds(Rewriter& rewriter, const Node& node) {
  if (!needsRounds(node)) return false;
  Builder& b = rewriter.builder();
  const Loop& loop = *node.as<Loop>();
  LoopInputs rounds{.maxTrips = loop.maxTrips, .conditional = true};
  Values& carries = rounds.carries = rewriter.mapped(node.operands);
  carries.insert(carries.begin(), {carries[kGoesOn], lengthMarker(b, 0)});
  for (const Value stack : std::span(node.results).subspan(loop.carryCount)) {
    Shape empty = stack.shape();
    empty.front() = 0;
    carries.push_back(broadcastTo(b, scalarLike(b, 0, stack), empty));
  }
  Values results = buildLoop(b, rounds, [&](Value /*round*/, const Values& now, const Values&) {
    return buildRound(rewriter, node, now);
  });
  results.erase(results.begin(), results.begin() + kOwnCarries);
  defineSymbolsAgain(b, node, results);
  rewriter.replace(node.results, results);
  return true;
}

}  // namespace

Graph doubleCapacity(Graph graph) {
  bool isNeeded = false;
  forEachNode(graph.body(), [&](const Node& node) { isNeeded |= needsRounds(node); });
  if (!isNeeded) return graph;
  return Rewriter::rewrite(graph, splitIntoRounds);
}

}  // namespace rlx::compiler
