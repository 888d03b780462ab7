#include <algorithm>
#include <utility>

#include "compiler/error.h"
#include "compiler/ir/has_node.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"
#include "compiler/passes/device/padded_body.h"
#include "compiler/passes/device/passes.h"
#include "compiler/passes/loops/append_in_place.h"
#include "compiler/passes/loops/loop_analysis.h"
#include "compiler/passes/loops/passes.h"

namespace rlx::compiler {
namespace {

constexpr std::string_view kRemedy =
    "\n  if the model takes only so many positions, give that as --max-length";

/// The new loop has no length markers. Its last carry counts the trips that it made, from which the
/// lengths are read back after it.
class ShapeFixer {
 public:
  ShapeFixer(Rewriter& rewriter, const Node& node, bool isGenerating)
      : rewriter_(rewriter),
        b_(rewriter.builder()),
        isGenerating_(isGenerating),
        node_(node),
        old_(*node.as<Loop>()),
        body_(*node.regions.front()),
        dims_(*b_.graph().dims(), old_.maxTrips) {
    const LoopExit exit(node);
    for (int index = 0; index < old_.carryCount; ++index) {
      const Value result = node.results[index];
      const bool isMarker = isOnlyLength(result) && isOnlyLength(body_.parameters[1 + index]) &&
                            !rewriter.uses().isRegionResult(result) &&
                            old_.dependsOnRun({result.dim(0)});
      const Dim growth = isMarker ? body_.results[index].dim(0) - result.dim(0) : 0;
      if (isMarker && exit.knows(growth) && isAtMost(0, growth) == 1) {
        dims_.addLength(result.dim(0), node.operand(index).dim(0), growth);
        markers_.push_back(index);
      }
    }
  }

  bool hasLengths() const { return !markers_.empty(); }

  /// Throws CompileError, having added nothing, where the shapes can't be fixed.
  void rewrite() {
    for (const Value carry : withoutMarkers(node_.results, 0)) {
      if (std::cmp_less(carry.position(), old_.carryCount) && old_.dependsOnRun(carry.shape())) {
        fail("a carried value changes its shape other than by appending to it");
      }
    }
    Loop loop = old_;
    const int kept = old_.carryCount - static_cast<int>(markers_.size());
    loop.carryCount = kept + 1;
    std::erase_if(loop.symbols, [&](Dim symbol) { return dims_.varies(symbol); });
    Regions regions;
    regions.push_back(buildBody(kept));
    Values operands = rewriter_.mapped(withoutMarkers(node_.operands, 0));
    operands.insert(operands.begin() + kept, dimScalar(b_, 0));
    Values results = b_.addNode(loop, operands, std::move(regions));
    readLengths(results[kept]);
    results.erase(results.begin() + kept);
    rewriter_.replace(withoutMarkers(node_.results, 0), results);
  }

 private:
  /// A model may have tensors of a marker's type too, but it reads them.
  bool isOnlyLength(Value value) const {
    return isLengthMarker(value.type()) && rewriter_.uses().users(value).empty();
  }

  /// Of a list whose carries start at `first`.
  Values withoutMarkers(Values values, int first) const {
    for (size_t marker = markers_.size(); marker-- > 0;) {
      values.erase(values.begin() + first + markers_[marker]);
    }
    return values;
  }

  std::unique_ptr<Region> buildBody(int kept) {
    const Values oldParameters = withoutMarkers(body_.parameters, 1);
    const Values oldResults = withoutMarkers(body_.results, 0);
    for (const Value result : oldResults) {
      if (dims_.varies(result.shape())) fail("it stacks a value whose shape changes");
    }
    Types types = typesOf(oldParameters);
    types.insert(types.begin() + 1 + kept, {ElementType::Int64, {}});
    return b_.buildRegion(types, [&](Values parameters) {
      const Value trip = parameters.front();
      parameters.erase(parameters.begin() + 1 + kept);
      rewriter_.replace(oldParameters, parameters);
      PaddedBody padded(rewriter_, dims_, trip);
      for (const auto& node : body_.nodes) rewriteNode(*node, padded);
      b_.setOrigin(node_.origin);
      Values results = rewriter_.mapped(oldResults);
      results.insert(results.begin() + kept, add(b_, trip, dimScalar(b_, 1)));
      return results;
    });
  }

  void rewriteNode(const Node& node, PaddedBody& padded) {
    b_.setOrigin(node.origin);
    try {
      if (!node.regions.empty()) fail("it is control flow");
      if (!node.op.definedSymbols().empty()) fail("it takes a size from data");
      if (const auto* check = node.as<Check>()) {
        requireOnEveryTrip(check->requirement);
      } else if (node.results.size() != 1 || !isOnlyLength(node.result()) ||
                 !dims_.varies(node.result().shape())) {
        padded.rewrite(node);
      }
    } catch (const CompileError& error) {
      fail("of {}: {}", node.origin->text(), error.what());
    }
  }

  /// Checks it for the trip that is hardest on it, unless the loop might never come that far.
  void requireOnEveryTrip(const Requirement& requirement) {
    const Trend trend = dims_.trendOf(requirement.condition);
    const Dim trip = trend == Trend::Falling ? old_.maxTrips - 1 : 0;
    const Dim condition = dims_.at(requirement.condition, trip);
    if (trend == Trend::Unknown ||
        (trend == Trend::Falling && old_.conditional && condition != 1)) {
      fail("what it requires of the length may not hold on every trip{}",
           isGenerating_ ? kRemedy : "");
    }
    Shape arguments = requirement.arguments;
    for (Dim& argument : arguments) argument = dims_.at(argument, trip);
    b_.require(condition, requirement.message, arguments);
  }

  void readLengths(Value trips) {
    Shape symbols;
    Values lengths;
    for (const int marker : markers_) {
      symbols.push_back(node_.results[marker].dim(0));
      lengths.push_back(withRank(b_, dims_.tensorOf(b_, symbols.back(), trips), 1));
    }
    b_.addNodeWithoutResults(ReadDims{symbols}, {concat(b_, lengths, 0)});
  }

  Rewriter& rewriter_;
  Builder& b_;
  bool isGenerating_;
  const Node& node_;
  const Loop& old_;
  const Region& body_;
  TripDims dims_;
  std::vector<int> markers_;  ///< Among the carries, ascending.
};

}  // namespace

Graph fixLoopShapes(Graph graph, bool isGenerating, const Notice& notice) {
  if (!has<Loop>(graph)) return graph;
  bool hasFixed = false;
  graph = Rewriter::rewrite(graph, [&](Rewriter& rewriter, const Node& node) {
    if (node.as<Loop>() == nullptr) return false;
    ShapeFixer fixer(rewriter, node, isGenerating);
    if (!fixer.hasLengths()) return false;
    try {
      fixer.rewrite();
    } catch (const CompileError& error) {
      if (!notice) return false;
      notice(text("{}: the host drives this loop and waits on every trip, because {}",
                  node.origin->text(), error.what()));
      return false;
    }
    hasFixed = true;
    return true;
  });
  // Ranges and masks at capacity are mostly the same on every trip.
  return hasFixed ? hoistInvariants(std::move(graph)) : std::move(graph);
}

}  // namespace rlx::compiler
