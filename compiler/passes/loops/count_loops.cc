#include <algorithm>
#include <optional>
#include <unordered_map>
#include <utility>

#include "compiler/compose/index_ranges.h"
#include "compiler/error.h"
#include "compiler/ir/has_node.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"
#include "compiler/ir/program_builder.h"
#include "compiler/ir/rewriter.h"
#include "compiler/passes/loops/loop_analysis.h"
#include "compiler/passes/loops/passes.h"

namespace rlx::compiler {
namespace {

constexpr int kMaxConditionDepth = 4;

Value beforeReshape(Value value) {
  return producedBy<Reshape>(value) != nullptr ? value.producer()->operand(0) : value;
}

/// Appends the parts that must all be true for the condition to be.
void splitCondition(Value condition, int depth, Values& parts) {
  condition = beforeReshape(condition);
  const Node* both = appliedBy(condition, Function::And);
  if (both == nullptr || depth == kMaxConditionDepth) return parts.push_back(condition);
  for (const Value operand : both->operands) splitCondition(operand, depth + 1, parts);
}

/// low < high, low <= high or low != high.
struct Comparison {
  enum class Kind : uint8_t { Less, AtMost, Unequal };
  Kind kind;
  Value low;
  Value high;
};

std::optional<Comparison> comparisonOf(Value condition) {
  using enum Comparison::Kind;
  const Node* negation = appliedBy(condition, Function::Not);
  if (negation != nullptr) condition = beforeReshape(negation->operand(0));
  const auto* op = producedBy<Elementwise>(condition);
  if (op == nullptr || condition.producer()->operands.size() != 2) return {};
  const Value x = condition.producer()->operand(0);
  const Value y = condition.producer()->operand(1);
  if (x.element() != ElementType::Int32 && x.element() != ElementType::Int64) return {};
  if (op->function == Function::Less) {
    return negation != nullptr ? Comparison{AtMost, y, x} : Comparison{Less, x, y};
  }
  if (op->function == Function::LessOrEqual) {
    return negation != nullptr ? Comparison{Less, y, x} : Comparison{AtMost, x, y};
  }
  if (op->function != Function::Equal || negation == nullptr) return {};
  return Comparison{Unequal, x, y};
}

/// first + step * trip
struct Course {
  Dim first;
  Dim step;
};

/// How many trips a part of the condition allows.
struct Limit {
  Dim trips;  ///< If there is a first one.
  /// Whether that part would have held one trip before the first, and the trips if it was asked.
  Dim heldBefore;
  Dim tripsIfAsked;
};

/// Rewrites one loop whose carries and rows keep their shapes.
class LoopCounter {
 public:
  LoopCounter(Rewriter& rewriter, IndexRanges& ranges, const Node& node)
      : rewriter_(rewriter),
        b_(rewriter.builder()),
        ranges_(ranges),
        node_(node),
        old_(*node.as<Loop>()),
        body_(*node.regions.front()),
        exit_(node),
        op_(old_) {}

  /// False if it has no counter and no limit.
  bool run() {
    findCounters();
    if (old_.conditional && old_.reversedInputs.empty()) limitTrips();
    if (steps_.empty() && !isLimited_) return false;
    emit();
    return true;
  }

 private:
  Value parameterOf(int carry) const { return body_.parameters[1 + carry]; }

  void findCounters() {
    const auto isArithmetic = [](const auto& inner) {
      return isElementwise(*inner) || inner->template as<Constant>() != nullptr;
    };
    // Such a loop runs inside one kernel, which has carries but no trip number.
    if (!old_.conditional && std::ranges::all_of(body_.nodes, isArithmetic)) return;
    for (int carry = 0; carry < old_.carryCount; ++carry) {
      const Linear next = ranges_.linearOf(body_.results[carry]);
      if (next.variable == parameterOf(carry) && next.scale == 1 && next.offset.isConstant() &&
          next.offset != 0) {
        steps_[carry] = next.offset.constant();
      }
    }
  }

  /// The carry that `value` is the parameter of, if that is a counter.
  std::optional<int> counterOf(Value value) const {
    if (!value || value.producer() != nullptr || value.region() != &body_) return {};
    const int carry = static_cast<int>(value.position()) - 1;
    return steps_.contains(carry) ? std::optional(carry) : std::nullopt;
  }

  std::optional<Course> courseOf(Value value) const {
    const auto [variable, scale, offset] = ranges_.linearOf(value);
    if (!scale.isConstant() || !exit_.knows(offset)) return {};
    if (!variable || variable == body_.parameters.front()) return Course{offset, scale};
    const std::optional<int> counter = counterOf(variable);
    if (!counter) return {};
    const Linear start = ranges_.linearOf(node_.operands[*counter]);
    if (start.variable) return {};
    return Course{offset + scale * start.offset, scale * steps_.at(*counter)};
  }

  /// Throws CompileError where a number overflows.
  std::optional<Limit> limitOf(const Comparison& comparison) const {
    std::optional<Course> low = courseOf(comparison.low);
    std::optional<Course> high = courseOf(comparison.high);
    if (!low || !high) return {};
    const bool isUnequal = comparison.kind == Comparison::Kind::Unequal;
    if (isUnequal && (low->step - high->step).constant() < 0) std::swap(low, high);
    const Dim slack = comparison.kind == Comparison::Kind::AtMost ? 1 : 0;
    const Dim gap = high->first + slack - low->first;
    const Dim rate = low->step - high->step;
    if (rate.constant() < 1 || !isModest(gap)) return {};
    // Otherwise the two sides could miss each other.
    if (isUnequal && (rate != 1 || isAtMost(0, gap) != 1)) return {};

    const Dim lastTrip = maxOf(ceilDivide(gap, rate), 0);
    const bool stopsAtBound = rate == 1 && slack == 0 && (low->step == 0 || high->step == 0);
    const auto neverWraps = [&](const Course& side) {
      const Dim last = side.first + side.step * lastTrip;
      return ranges_.fits({side.first, side.first}, comparison.low.element()) &&
             (stopsAtBound || ranges_.fits({last, last}, comparison.low.element()));
    };
    if (!neverWraps(*low) || !neverWraps(*high)) return {};
    if (lastTrip.isConstant() && lastTrip.constant() >= kMaxExtent) return {};
    const Dim lowBefore = low->first - low->step;
    const Dim highBefore = high->first - high->step;
    return Limit{lastTrip + 1,
                 slack == 0 ? isLess(lowBefore, highBefore) : isAtMost(lowBefore, highBefore),
                 maxOf(ceilDivide(gap + rate, rate), 0)};
  }

  std::optional<Limit> limitOf(Value part) const {
    const std::optional<Comparison> comparison = comparisonOf(part);
    try {
      return comparison ? limitOf(*comparison) : std::nullopt;
    } catch (const CompileError&) {
      return {};
    }
  }

  /// For `while (i < n) ++i` and `while (n < i) --i`, where only a run knows i or n.
  std::optional<Dim> readTrips(Value condition) {
    const std::optional<Comparison> next = comparisonOf(condition);
    const std::optional<Comparison> first = comparisonOf(beforeReshape(node_.operands.front()));
    const auto isLess = [](const auto& one) { return one && one->kind == Comparison::Kind::Less; };
    if (!isLess(next) || !isLess(first)) return {};
    const auto follows = [&](Value side, Value start, int64_t step) {
      const Linear linear = ranges_.linearOf(side);
      const std::optional<int> counter = counterOf(linear.variable);
      return counter && steps_.at(*counter) == step && linear.scale == 1 && linear.offset == step &&
             side.element() == start.element() &&
             beforeReshape(node_.operands[*counter]) == beforeReshape(start);
    };
    const auto stays = [](Value side, Value start) {
      return beforeReshape(side) == beforeReshape(start);
    };
    const bool rises = follows(next->low, first->low, 1) && stays(next->high, first->high);
    const bool falls = follows(next->high, first->high, -1) && stays(next->low, first->low);
    const bool hasRoom = first->low.element() == ElementType::Int32 ||
                         isAtMost(0, ranges_.boundsOf(first->low).lowest) == 1;
    if ((!rises && !falls) || !hasRoom) return {};
    const Value low = cast(b_, rewriter_.mapped(first->low), ElementType::Int64);
    const Value high = cast(b_, rewriter_.mapped(first->high), ElementType::Int64);
    return maxOf(readDims(b_, subtract(b_, maximum(b_, high, low), low)).front(), 0);
  }

  void limitTrips() {
    Values parts;
    splitCondition(body_.results.front(), 0, parts);
    std::vector<Limit> limits;
    for (const Value part : parts) {
      if (part == parameterOf(0) || splatOf(part) == 1) continue;
      const std::optional<Limit> limit = limitOf(part);
      limit ? limits.push_back(*limit) : conditions_.push_back(part);
    }
    // A size that is read inside a loop would have that loop bound again on each of its trips.
    if (limits.empty() && conditions_.size() == 1 && !isInLoop(node_)) {
      if (const std::optional<Dim> trips = readTrips(conditions_.front())) return count(*trips);
    }
    if (limits.empty()) return;
    const std::optional<Shape> starts = knownDims(node_.operands.front());
    const bool isCounted = starts && conditions_.empty();
    if (isCounted && limits.size() == 1 && starts->front() == limits.front().heldBefore) {
      return count(limits.front().tripsIfAsked);
    }
    isLimited_ = true;
    for (const Limit& limit : limits) op_.maxTrips = minOf(op_.maxTrips, limit.trips);
    if (isCounted) count(select(starts->front(), op_.maxTrips, 0));
  }

  void count(Dim trips) {
    isLimited_ = true;
    op_.conditional = false;
    op_.maxTrips = minOf(op_.maxTrips, trips);
    op_.symbols.clear();
    for (Shape& shape : op_.stackShapes) shape.front() = op_.maxTrips;
  }

  /// The counter after `trips`, an int64 scalar. This wraps as the counter does.
  Value counterAt(int carry, Value trips) {
    const Value start = rewriter_.mapped(node_.operands[carry]);
    const Value step = dimScalar(b_, steps_.at(carry), start.element());
    return add(b_, start, multiply(b_, cast(b_, trips, start.element()), step));
  }

  bool isStillCarried(int carry) const {
    if (old_.conditional && carry == 0) return op_.conditional;
    if (!steps_.contains(carry)) return true;
    const Value result = node_.results[carry];
    const bool isUsed =
        rewriter_.uses().isRegionResult(result) || !rewriter_.uses().users(result).empty();
    return isUsed && (op_.conditional || !op_.maxTrips.isConstant());
  }

  /// `kept` gives the positions of the old loop's operands that remain.
  Values emitBody(const std::vector<int>& kept, const Values& parameters) {
    rewriter_.replace(body_.parameters.front(), parameters.front());
    for (size_t index = 0; index < kept.size(); ++index) {
      rewriter_.replace(parameterOf(kept[index]), parameters[1 + index]);
    }
    Value goesOn = scalar(b_, 1, ElementType::Bool);
    if (old_.conditional) rewriter_.replace(parameterOf(0), goesOn);
    for (int carry = 0; carry < old_.carryCount; ++carry) {
      if (!steps_.contains(carry)) continue;
      rewriter_.replace(parameterOf(carry), counterAt(carry, parameters.front()));
    }
    rewriter_.rewriteNodes(body_);
    b_.setOrigin(node_.origin);
    Values results;
    for (int index = 0; index < op_.carryCount; ++index) {
      results.push_back(rewriter_.mapped(body_.results[kept[index]]));
    }
    for (const Value row : std::span(body_.results).subspan(old_.carryCount)) {
      results.push_back(rewriter_.mapped(row));
    }
    if (op_.conditional && isLimited_) {
      for (const Value part : conditions_) {
        goesOn =
            applyFunction(b_, Function::And, {goesOn, reshape(b_, rewriter_.mapped(part), {})});
      }
      results.front() = goesOn;
    }
    return results;
  }

  void emit() {
    std::vector<int> kept;
    Values oldResults;
    for (int carry = 0; carry < old_.carryCount; ++carry) {
      if (!isStillCarried(carry)) continue;
      kept.push_back(carry);
      oldResults.push_back(node_.results[carry]);
    }
    op_.carryCount = static_cast<int>(kept.size());
    oldResults.insert(oldResults.end(), node_.results.begin() + old_.carryCount,
                      node_.results.end());
    for (int row = old_.carryCount; row < std::ssize(node_.operands); ++row) kept.push_back(row);

    Values operands;
    Types types = {body_.parameters.front().type()};
    for (const int position : kept) {
      operands.push_back(rewriter_.mapped(node_.operands[position]));
      types.push_back(parameterOf(position).type());
    }
    Regions regions;
    regions.push_back(b_.buildRegion(
        types, [&](const Values& parameters) { return emitBody(kept, parameters); }));
    const Values results = b_.addNode(op_, operands, std::move(regions));
    // Later nodes know the number of trips by the loop's symbol.
    if (op_.symbols != old_.symbols) {
      b_.addNodeWithoutResults(ReadDims{old_.symbols}, {dimVector(b_, {op_.maxTrips})});
    }
    rewriter_.replace(oldResults, results);
    if (op_.conditional || !op_.maxTrips.isConstant()) return;
    for (int carry = 0; carry < old_.carryCount; ++carry) {
      if (!steps_.contains(carry)) continue;
      rewriter_.replace(node_.results[carry], counterAt(carry, dimScalar(b_, op_.maxTrips)));
    }
  }

  Rewriter& rewriter_;
  Builder& b_;
  IndexRanges& ranges_;
  const Node& node_;
  const Loop& old_;
  const Region& body_;
  LoopExit exit_;
  Loop op_;
  std::unordered_map<int, int64_t> steps_;  ///< Of each carry that is a counter.
  bool isLimited_ = false;
  Values conditions_;  ///< The parts of the condition that are no limit.
};

bool canCount(const Uses& uses, const Node& node) {
  const auto* op = node.as<Loop>();
  if (op == nullptr) return false;
  // A counted loop has no last condition to give.
  if (op->conditional &&
      (uses.isRegionResult(node.result()) || !uses.users(node.result()).empty())) {
    return false;
  }
  const bool countsTrips = op->conditional && !op->stackShapes.empty();
  return op->symbols.size() == (countsTrips ? 1 : 0);
}

}  // namespace

Graph countLoops(Graph graph) {
  if (!has<Loop>(graph)) return graph;
  IndexRanges ranges(graph);
  return Rewriter::rewrite(graph, [&](Rewriter& rewriter, const Node& node) {
    return canCount(rewriter.uses(), node) && LoopCounter(rewriter, ranges, node).run();
  });
}

}  // namespace rlx::compiler
