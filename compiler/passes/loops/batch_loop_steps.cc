#include <algorithm>
#include <bit>
#include <unordered_map>

#include "compiler/ir/has_node.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/loops/batching.h"
#include "compiler/passes/loops/loop_analysis.h"
#include "compiler/passes/loops/loop_segments.h"
#include "compiler/passes/loops/passes.h"

namespace rlx::compiler {
namespace {

using NodeSet = std::unordered_set<const Node*>;

/// Whether doing it for many trips at once pays by itself.
bool isHeavy(const Node& node) {
  return node.as<MatMul>() != nullptr || node.as<Gather>() != nullptr ||
         node.as<Reduce>() != nullptr || node.as<Softmax>() != nullptr ||
         node.as<Norm>() != nullptr;
}

/// Rewrites one counted loop whose carries keep their shapes.
class StepBatcher {
 public:
  StepBatcher(Rewriter& rewriter, const Node& node, NodeSet& moved)
      : rewriter_(rewriter),
        b_(rewriter.builder()),
        node_(node),
        op_(*node.as<Loop>()),
        body_(*node.regions.front()),
        exit_(node),
        moved_(moved) {}

  /// False if there is nothing to move.
  bool run() {
    findSources();
    chooseNodes();
    if (chosen_.empty()) return false;
    findFeeds();
    const Values operands = rewriter_.mapped(node_.operands);
    const Values carries(operands.begin(), operands.begin() + op_.carryCount);
    const int64_t chunk = chunkTrips();
    const bool isCut = chunk < op_.maxTrips.range().upper && !definesSymbols(body_);
    rewriter_.replace(node_.results, isCut ? emitChunks(carries, chunk)
                                           : emitLoop(carries, wholes_, dimScalar(b_, 0)));
    return true;
  }

 private:
  /// The values of the body that are rows of an outer tensor.
  void findSources() {
    for (size_t index = 0; index < op_.reversedInputs.size(); ++index) {
      const Value whole = rewriter_.mapped(node_.operands[op_.carryCount + index]);
      sources_.push_back(body_.parameters[1 + op_.carryCount + index]);
      wholes_.push_back(inTripOrder(b_, op_, index, whole));
    }
  }

  std::vector<bool> axesOf(const Node& node) const {
    std::vector<bool> hasAxis;
    for (const Value operand : node.operands)
      hasAxis.push_back(operand && operand.region() == &body_);
    return hasAxis;
  }

  /// Whether each operand is outer, a source or made by one of `nodes`, and not all are outer.
  bool followsFrom(const Node& node, const NodeSet& nodes) const {
    return std::ranges::count(axesOf(node), true) > 0 &&
           std::ranges::all_of(node.operands, [&](Value operand) {
             return !operand || operand.region() != &body_ || nodes.contains(operand.producer()) ||
                    std::ranges::find(sources_, operand) != sources_.end();
           });
  }

  /// Elementwise work is as well done in the loop, where it fuses with that on the carries. It
  /// moves only to feed heavier work, or to become its epilogue.
  void chooseNodes() {
    NodeSet possible;
    for (const auto& node : body_.nodes) {
      if (followsFrom(*node, possible) && exit_.allows(*node) && canBatch(*node, axesOf(*node))) {
        possible.insert(node.get());
      }
    }
    NodeSet chosen;
    for (auto next = body_.nodes.rbegin(); next != body_.nodes.rend(); ++next) {
      const Node* node = next->get();
      if (!possible.contains(node) || (!isHeavy(*node) && !chosen.contains(node))) continue;
      chosen.insert(node);
      for (const Value operand : node->operands) {
        if (operand && possible.contains(operand.producer())) chosen.insert(operand.producer());
      }
    }
    for (const auto& node : body_.nodes) {
      const auto continues = [&](Value operand) {
        return chosen.contains(operand.producer()) && !isView(*operand.producer()) &&
               operand.shape() == node->result().shape();
      };
      if (possible.contains(node.get()) && followsFrom(*node, chosen) &&
          (isView(*node) || (node->as<Elementwise>() != nullptr &&
                             std::ranges::any_of(node->operands, continues)))) {
        chosen.insert(node.get());
      }
      if (chosen.contains(node.get())) chosen_.push_back(node.get());
    }
    moved_.insert(chosen.begin(), chosen.end());
  }

  void findFeeds() {
    Values candidates = sources_;
    for (const Node* node : chosen_) candidates.push_back(node->result());
    const Uses& uses = rewriter_.uses();
    const auto stays = [&](const Node* user) { return !moved_.contains(user); };
    std::ranges::copy_if(candidates, std::back_inserter(feeds_), [&](Value value) {
      return uses.isRegionResult(value) || std::ranges::any_of(uses.users(value), stays);
    });
  }

  /// Enough trips for a GEMM to be efficient, and few enough for their results to stay in cache.
  int64_t chunkTrips() const {
    constexpr int64_t kCacheBytes = int64_t{128} << 10;
    constexpr int64_t kFewest = 64;
    constexpr int64_t kMost = 1024;
    Dim bytes = 0;
    for (const Node* node : chosen_) {
      if (!isView(*node))
        bytes = maxOf(bytes, node->result().count() * elementSize(node->result().element()));
    }
    if (bytes == 0) return kNoUpperBound;
    if (!bytes.isConstant()) return kFewest;
    return static_cast<int64_t>(
        std::bit_floor<uint64_t>(std::clamp(kCacheBytes / bytes.constant(), kFewest, kMost)));
  }

  /// The loop over the rows of `wholes`, which stand for the sources.
  Values emitLoop(const Values& carries, const Values& wholes, Value firstTrip) {
    std::unordered_map<uint32_t, Value> batches;
    for (size_t index = 0; index < sources_.size(); ++index)
      batches[sources_[index].id()] = wholes[index];
    for (const Node* node : chosen_) {
      const std::vector<bool> hasAxis = axesOf(*node);
      Values operands;
      for (const Value operand : node->operands) {
        operands.push_back(hasAxis[operands.size()] ? batches.at(operand.id())
                                                    : rewriter_.mapped(operand));
      }
      b_.setOrigin(node->origin);
      batches[node->result().id()] = batched(b_, *node, operands, hasAxis);
    }
    b_.setOrigin(node_.origin);
    LoopInputs inputs{.maxTrips = wholes.front().dim(0),
                      .carries = carries,
                      .reversedStacks = op_.reversedStacks};
    for (const Value feed : feeds_) inputs.scanned.push_back(batches.at(feed.id()));
    return buildLoop(b_, inputs, [&](Value trip, const Values& current, const Values& rows) {
      rewriter_.replace(body_.parameters.front(), add(b_, trip, firstTrip));
      for (int index = 0; index < op_.carryCount; ++index) {
        rewriter_.replace(body_.parameters[1 + index], current[index]);
      }
      rewriter_.replace(feeds_, rows);
      rewriter_.rewriteNodes(body_);
      return rewriter_.mapped(body_.results);
    });
  }

  /// A loop over whole chunks, and then one over the trips that are left.
  Values emitChunks(const Values& carries, int64_t chunk) {
    return buildInSegments(b_, op_, carries, wholes_, chunk, [&](const Segment& segment) {
      return emitLoop(segment.carries, segment.wholes, segment.firstTrip);
    });
  }

  Rewriter& rewriter_;
  Builder& b_;
  const Node& node_;
  const Loop& op_;
  const Region& body_;
  LoopExit exit_;
  NodeSet& moved_;
  Values sources_;  ///< Of the old body.
  Values wholes_;   ///< For each source: its rows in the new graph, in the order of the trips.
  std::vector<const Node*> chosen_;
  Values feeds_;  ///< The sources and chosen results that the remaining body uses.
};

}  // namespace

Graph batchLoopSteps(Graph graph) {
  if (!has<Loop>(graph)) return graph;
  NodeSet moved;
  return Rewriter::rewrite(graph, [&](Rewriter& rewriter, const Node& node) {
    const auto* op = node.as<Loop>();
    if (op == nullptr) return moved.contains(&node);
    const auto isTooDeep = [](Value value) { return value.rank() == kMaxRank; };
    if (op->conditional || !op->symbols.empty() || std::ranges::any_of(node.operands, isTooDeep) ||
        std::ranges::any_of(node.results, isTooDeep)) {
      return false;
    }
    return StepBatcher(rewriter, node, moved).run();
  });
}

}  // namespace rlx::compiler
