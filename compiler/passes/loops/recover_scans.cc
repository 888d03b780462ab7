#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "compiler/ir/has_node.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/dynamic/dynamic_slices.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/views.h"
#include "compiler/passes/loops/passes.h"
#include "compiler/passes/loops/trip_blocks.h"

namespace rlx::compiler {
namespace {

using NodeSet = std::unordered_set<const Node*>;

/// A row that is read more trips after it was written than this is left in its carry.
constexpr int64_t kMaxLag = 8;
/// What an inner loop reads and writes as a whole is a block for the loop around it, a round later.
constexpr int kMaxRounds = 3;

/// A node that reads a block on each trip.
struct Read {
  const Node* node;
  TripBlocks blocks;
  Value source;     ///< From before the loop.
  int64_t lag = 0;  ///< If positive, it reads what was written so many trips earlier instead.
};

/// A carry of which each trip writes one block.
struct Stack {
  int carry;
  TripBlocks blocks;
  std::vector<Read> lagging;
  int64_t longestLag = 0;
};

/// Rewrites one counted loop whose carries keep their shapes.
class ScanRecovery {
 public:
  ScanRecovery(Rewriter& rewriter, IndexRanges& ranges, const Node& node, NodeSet& dropped)
      : rewriter_(rewriter),
        b_(rewriter.builder()),
        ranges_(ranges),
        node_(node),
        op_(*node.as<Loop>()),
        body_(*node.regions.front()),
        exit_(node),
        dropped_(dropped) {}

  /// False if it has no such rows or stacks.
  bool run() {
    ranges_.assumeTrip(body_.parameters.front(), op_.maxTrips);
    for (const Value result : body_.results) ++timesReturned_[result.id()];
    for (const auto& inner : body_.nodes) {
      if (!inner->regions.empty()) {
        forEachUsedValue(*inner, [&](Value used) { usedInRegions_.insert(used.id()); });
      }
      if (!inner->operand(0) || inner->operand(0).region() == &body_) continue;
      if (const std::optional<Read> read = readOf(*inner, inner->operand(0)))
        rows_.push_back(*read);
    }
    for (int carry = 0; carry < op_.carryCount; ++carry) {
      if (!takeAsStack(carry)) carries_.push_back(carry);
    }
    if (rows_.empty() && stacks_.empty()) return false;
    dropNodes();
    emit();
    return true;
  }

 private:
  Value parameterOf(int carry) const { return body_.parameters[1 + carry]; }
  const Node& updateOf(const Stack& stack) const { return *body_.results[stack.carry].producer(); }

  std::optional<Read> readOf(const Node& reader, Value source) const {
    if (reader.parent != &body_ || reader.as<DynamicUpdateSlice>() != nullptr) return {};
    const std::optional<TripBlocks> blocks = tripBlocksOf(reader, node_, exit_, ranges_);
    return blocks ? std::optional(Read{&reader, *blocks, source}) : std::nullopt;
  }

  /// How many trips before `read` visits a block `written` has; 0 if it hasn't yet.
  std::optional<int64_t> lagOf(const TripBlocks& read, const TripBlocks& written,
                               Dim extent) const {
    const Dim distance = written.first - read.first;
    if (read.axis != written.axis || read.step != written.step || read.size() != written.size() ||
        !distance.isConstant() || distance.constant() % written.step != 0) {
      return {};
    }
    const int64_t lag = distance.constant() / written.step;
    if (lag <= 0) return 0;
    // The rows before the first are read even if there is no trip.
    const bool hasRow = exit_.surelyRuns() || isAtMost(read.size(), extent) == 1;
    if (lag > kMaxLag || read.shape != written.shape || read.starts != written.starts || !hasRow) {
      return {};
    }
    return lag;
  }

  bool takeAsStack(int carry) {
    const Uses& uses = rewriter_.uses();
    const Value before = parameterOf(carry);
    const Value after = body_.results[carry];
    const Node* update = after.producer();
    if (producedBy<DynamicUpdateSlice>(after) == nullptr || update->operand(0) != before ||
        update->operand(1) == before || uses.isRegionResult(before) || !uses.users(after).empty() ||
        timesReturned_[after.id()] != 1 || usedInRegions_.contains(after.id())) {
      return false;
    }
    const std::optional<TripBlocks> blocks = tripBlocksOf(*update, node_, exit_, ranges_);
    if (!blocks || blocks->leavesGaps()) return false;

    Stack stack{carry, *blocks};
    std::vector<Read> unwritten;
    for (const Node* user : uses.users(before)) {
      if (user == update) continue;
      if (user->operand(0) != before) return false;
      std::optional<Read> read = readOf(*user, node_.operands[carry]);
      const std::optional<int64_t> lag =
          read ? lagOf(read->blocks, *blocks, before.dim(blocks->axis)) : std::nullopt;
      if (!lag) return false;
      read->lag = *lag;
      stack.longestLag = std::max(stack.longestLag, *lag);
      (*lag > 0 ? stack.lagging : unwritten).push_back(*read);
    }
    rows_.insert(rows_.end(), unwritten.begin(), unwritten.end());
    stacks_.push_back(std::move(stack));
    return true;
  }

  /// Drops the reads and the updates, and their checks, which are now made before the loop.
  void dropNodes() {
    std::unordered_set<Dim, DimHash> proven;
    const auto drop = [&](const Node& inner, const TripBlocks& blocks) {
      dropped_.insert(&inner);
      const Dim extent = inner.operand(0).dim(blocks.axis);
      proven.insert(isAtMost(blocks.size(), extent));
      if (!blocks.checkedIndex) return;
      b_.setOrigin(inner.origin);
      b_.require(either(isEqual(op_.maxTrips, 0), isLess(*blocks.checkedIndex, extent)),
                 "index {} is out of range for an axis of extent {}",
                 {*blocks.checkedIndex, extent});
    };
    for (const Read& read : rows_) drop(*read.node, read.blocks);
    for (const Stack& stack : stacks_) {
      drop(updateOf(stack), stack.blocks);
      for (const Read& read : stack.lagging) drop(*read.node, read.blocks);
    }
    b_.setOrigin(node_.origin);
    for (const auto& inner : body_.nodes) {
      const auto* check = inner->as<Check>();
      if (check != nullptr && proven.contains(check->requirement.condition)) {
        dropped_.insert(inner.get());
      }
    }
  }

  /// After the remaining carries come the last rows of each stack, the latest first.
  LoopInputs loopInputs() {
    LoopInputs inputs{.maxTrips = op_.maxTrips,
                      .reversedInputs = op_.reversedInputs,
                      .reversedStacks = op_.reversedStacks};
    const Values operands = rewriter_.mapped(node_.operands);
    for (const int carry : carries_) inputs.carries.push_back(operands[carry]);
    for (const Stack& stack : stacks_) {
      for (int64_t lag = 1; lag <= stack.longestLag; ++lag) {
        inputs.carries.push_back(stack.blocks.readBefore(rewriter_, operands[stack.carry], lag));
      }
      inputs.reversedStacks.push_back(stack.blocks.isReversed());
    }
    inputs.scanned.assign(operands.begin() + op_.carryCount, operands.end());
    for (const Read& read : rows_) {
      inputs.scanned.push_back(read.blocks.read(rewriter_, rewriter_.mapped(read.source)));
      inputs.reversedInputs.push_back(read.blocks.isReversed());
    }
    return inputs;
  }

  Values emitBody(Value trip, const Values& carried, const Values& rows) {
    rewriter_.replace(body_.parameters.front(), trip);
    auto carry = carried.begin();
    for (const int position : carries_) rewriter_.replace(parameterOf(position), *carry++);
    for (const Stack& stack : stacks_) {
      for (const Read& read : stack.lagging) {
        rewriter_.replace(read.node->result(), carry[read.lag - 1]);
      }
      carry += stack.longestLag;
    }
    auto row = rows.begin();
    for (const Value parameter : std::span(body_.parameters).subspan(1 + op_.carryCount)) {
      rewriter_.replace(parameter, *row++);
    }
    for (const Read& read : rows_) rewriter_.replace(read.node->result(), *row++);
    rewriter_.rewriteNodes(body_);
    b_.setOrigin(node_.origin);

    Values results;
    for (const int position : carries_)
      results.push_back(rewriter_.mapped(body_.results[position]));
    Values stacked =
        rewriter_.mapped({body_.results.begin() + op_.carryCount, body_.results.end()});
    for (const Stack& stack : stacks_) {
      const Value update = rewriter_.mapped(updateOf(stack).operand(1));
      stacked.push_back(reshape(b_, update, stack.blocks.rowShape()));
      for (int64_t lag = 1; lag <= stack.longestLag; ++lag) {
        results.push_back(lag == 1 ? stacked.back() : carried[results.size() - 1]);
      }
    }
    results.insert(results.end(), stacked.begin(), stacked.end());
    return results;
  }

  void emit() {
    const LoopInputs inputs = loopInputs();
    const Values results = buildLoop(b_, inputs, std::bind_front(&ScanRecovery::emitBody, this));
    for (size_t index = 0; index < carries_.size(); ++index) {
      rewriter_.replace(node_.results[carries_[index]], results[index]);
    }
    auto rows = results.begin() + std::ssize(inputs.carries);
    for (const Value old : std::span(node_.results).subspan(op_.carryCount)) {
      rewriter_.replace(old, *rows++);
    }
    for (const Stack& stack : stacks_) {
      const Value initial = rewriter_.mapped(node_.operands[stack.carry]);
      rewriter_.replace(node_.results[stack.carry],
                        stack.blocks.write(rewriter_, initial, *rows++));
    }
  }

  Rewriter& rewriter_;
  Builder& b_;
  IndexRanges& ranges_;
  const Node& node_;
  const Loop& op_;
  const Region& body_;
  LoopExit exit_;
  NodeSet& dropped_;
  std::unordered_map<uint32_t, int> timesReturned_;
  std::unordered_set<uint32_t> usedInRegions_;
  std::vector<int> carries_;  ///< Those that remain.
  std::vector<Read> rows_;
  std::vector<Stack> stacks_;
};

bool mayHideScan(const Node& node) {
  const auto* op = node.as<Loop>();
  if (op == nullptr || op->conditional || !op->symbols.empty() || op->maxTrips == 0 ||
      (op->maxTrips.isConstant() && op->maxTrips.constant() > kMaxExtent)) {
    return false;
  }
  return std::ranges::any_of(node.regions.front()->nodes, [](const std::unique_ptr<Node>& inner) {
    return inner->as<DynamicSlice>() != nullptr || inner->as<DynamicUpdateSlice>() != nullptr ||
           inner->as<Gather>() != nullptr;
  });
}

}  // namespace

Graph recoverScans(Graph graph) {
  bool mayGain = true;
  for (int round = 0; round < kMaxRounds && mayGain && hasNode(graph, mayHideScan); ++round) {
    IndexRanges ranges(graph);
    NodeSet dropped;
    mayGain = false;
    Graph recovered = Rewriter::rewrite(graph, [&](Rewriter& rewriter, const Node& node) {
      if (!mayHideScan(node)) return dropped.contains(&node);
      const bool isRecovered = ScanRecovery(rewriter, ranges, node, dropped).run();
      mayGain = mayGain || (isRecovered && isInLoop(node));
      return isRecovered;
    });
    if (dropped.empty()) break;
    graph = pruneLoops(std::move(recovered));
    if (mayGain) graph = hoistInvariants(std::move(graph));
  }
  return graph;
}

}  // namespace rlx::compiler
