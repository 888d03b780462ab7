#include "compiler/passes/patterns/attention_pattern.h"

#include <algorithm>
#include <cmath>

#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"
#include "compiler/passes/patterns/matcher.h"
#include "compiler/passes/patterns/patterns.h"

namespace rlx::compiler {
namespace {

using Kind = ScoreStep::Kind;

constexpr int kMaxSteps = 24;

bool isPlainProduct(const Node* node) {
  const auto* product = node != nullptr ? node->as<MatMul>() : nullptr;
  return product != nullptr && node->operands.size() == 2 && !product->epilogue.clamps() &&
         !product->epilogue.program;
}

/// How a value that the walk has come to relates to the second product's operand.
struct Arrangement {
  Shape leading;
  Permutation order;  ///< Transposed by this, the value has those leading axes. Empty if it has.
};

/// Walks back from the second product. Every value that it passes has one user, so no node is
/// visited from two products.
class Finder {
 public:
  Finder(const Uses& uses, std::optional<ElementType> narrow, Dim queries)
      : uses_(uses), narrow_(narrow), queries_(queries) {}

  bool findWeights(Value weights, Arrangement seen) {
    // Rounding the weights, as float16 exports do, can't overflow.
    if (!skipDisguises(weights, seen, narrow_.value_or(ElementType::Float16))) return false;
    if (const Value guarded = guardedBy(weights)) {
      pattern.zeroesNan = true;
      weights = guarded;
    }
    const auto* softmax = producedBy<Softmax>(weights);
    return softmax != nullptr && !softmax->logarithm && softmax->axis == weights.rank() - 1 &&
           (seen.order.empty() || seen.order.back() == softmax->axis) &&
           findScores(sourceOf(weights), seen, 0);
  }

  AttentionPattern pattern;

 private:
  /// Passes casts, transposes and regroupings. False where a value has other users, or a regrouped
  /// one is broadcast afterwards.
  bool skipDisguises(Value& value, Arrangement& seen, std::optional<ElementType> narrow) const {
    for (; uses_.soleUser(value) != nullptr; value = sourceOf(value)) {
      if (regroupsMatrices(value)) {
        if (!seen.order.empty() || leadingOf(value) != seen.leading || value.dim(-2) != queries_)
          return false;
        seen.leading = leadingOf(sourceOf(value));
      } else if (const auto* turned = producedBy<Transpose>(value)) {
        seen.order =
            seen.order.empty() ? turned->permutation : permute(turned->permutation, seen.order);
        if (std::ranges::is_sorted(seen.order)) seen.order.clear();
      } else if (!changesPrecision(value, narrow)) {
        return true;
      }
    }
    return false;
  }

  /// The x of where(isnan(x), 0, x), if nothing else uses it.
  Value guardedBy(Value value) const {
    using namespace match;
    const Variable x;
    const auto isNan = usedOnce(uses_, applied(Function::IsNan, x));
    const auto guard = applied(Function::Select, isNan, exactly(0), typed(value.type(), x));
    const auto hasNoOtherUse = [&] {
      return uses_.users(*x).size() == 2 && !uses_.isRegionResult(*x);
    };
    return matches(value, guard, hasNoOtherUse) ? *x : Value();
  }

  bool findScores(Value scores, Arrangement seen, int depth) {
    if (depth > kMaxSteps || !skipDisguises(scores, seen, narrow_)) return false;
    if (isPlainProduct(scores.producer())) {
      pattern.scoring = scores.producer();
      pattern.scoringLeading = seen.leading;
      pattern.isScoringTransposed = !seen.order.empty();
      if (seen.order.empty()) return true;
      std::swap(seen.order[scores.rank() - 2], seen.order.back());
      return std::ranges::is_sorted(seen.order);
    }
    const auto* op = producedBy<Elementwise>(scores);
    if (op == nullptr) return false;
    const auto through = [&](Value earlier, Kind kind, double number, Value operand = {}) {
      if (earlier == operand || !findScores(earlier, seen, depth + 1)) return false;
      pattern.steps.push_back({kind, number, operand, seen.leading, seen.order});
      return true;
    };
    if (const std::optional<WithNumber> scaled = scalingOf(scores)) {
      return scaled->number > 0 && through(scaled->value, Kind::Scale, scaled->number);
    }
    if (const std::optional<WithNumber> bounded = withNumber(scores, Function::Max)) {
      return bounded->number <= kOverwhelmingMask &&
             through(bounded->value, Kind::AtLeast, bounded->number);
    }
    const Values& operands = scores.producer()->operands;
    const auto throughFill = [&](size_t kept, Kind kind) {
      const double fill = splatOf(operands[3 - kept]).value_or(0);
      return fill < 0 && through(operands[kept], kind, fill, operands[0]);
    };
    switch (op->function) {
      case Function::Tanh: return through(operands[0], Kind::Tanh, 0);
      case Function::Subtract: return through(operands[0], Kind::Subtract, 0, operands[1]);
      case Function::Add:
        return through(operands[0], Kind::Add, 0, operands[1]) ||
               through(operands[1], Kind::Add, 0, operands[0]);
      case Function::Select:
        return throughFill(2, Kind::FillWhere) || throughFill(1, Kind::FillUnless);
      default: return false;
    }
  }

  const Uses& uses_;
  std::optional<ElementType> narrow_;
  Dim queries_;
};

/// Whether the steps come down to a scale, a cap and one mask.
bool canCombineSteps(const AttentionPattern& pattern) {
  bool isLinear = true;
  std::optional<double> bound;  // The greatest number so far that must overwhelm a score.
  for (const ScoreStep& step : pattern.steps) {
    if (step.kind == Kind::Tanh && !isLinear) return false;
    if ((step.fills() && !pattern.maskReplaces) || step.kind == Kind::AtLeast) {
      bound = std::max(bound.value_or(step.number), step.number);
    } else if (step.kind == Kind::Scale && bound) {
      *bound *= step.number;
    }
    if (bound > kOverwhelmingMask) return false;
    isLinear = isLinear && step.kind == Kind::Scale;
  }
  return true;
}

}  // namespace

std::optional<AttentionPattern> findAttention(const Uses& uses, const Node& mixing,
                                              std::optional<ElementType> narrow) {
  if (!isPlainProduct(&mixing) || mixing.result().element() != ElementType::Float32) return {};
  Finder finder(uses, narrow, mixing.result().dim(-2));
  if (mixing.operands[0] == mixing.operands[1] ||
      !finder.findWeights(mixing.operands[0], {leadingOf(mixing.result())})) {
    return {};
  }
  AttentionPattern& pattern = finder.pattern;
  pattern.maskReplaces = std::ranges::count_if(pattern.steps, &ScoreStep::masks) == 1 &&
                         std::ranges::any_of(pattern.steps, &ScoreStep::fills);
  if (!canCombineSteps(pattern)) return {};
  return pattern;
}

Shape leadingOf(Value matrices) {
  return {matrices.shape().begin(), matrices.shape().end() - 2};
}

bool regroupsMatrices(Value value) {
  if (producedBy<Reshape>(value) == nullptr) return false;
  const Value source = sourceOf(value);
  return source.rank() >= 2 && source.dim(-1) == value.dim(-1) && source.dim(-2) == value.dim(-2);
}

bool changesPrecision(Value value, std::optional<ElementType> narrow) {
  const auto isEither = [&](Value side) {
    return side.element() == narrow || side.element() == ElementType::Float32;
  };
  return appliedBy(value, Function::Cast) != nullptr && isEither(value) &&
         isEither(sourceOf(value));
}

}  // namespace rlx::compiler
