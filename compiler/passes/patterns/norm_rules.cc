#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"
#include "compiler/passes/patterns/function_rules.h"
#include "compiler/passes/patterns/matcher.h"
#include "compiler/passes/patterns/patterns.h"

namespace rlx::compiler {
namespace {

using namespace match;

/// A mean over some axis and all that follow it.
struct TrailingMean {
  Value source;
  int firstAxis;

  bool operator==(const TrailingMean&) const = default;
};

/// It may be written as a sum over the count.
std::optional<TrailingMean> trailingMeanOf(Value value) {
  const Variable sum;
  const Number count;
  const bool isQuotient = matches(value, typed(value.type(), sum) / count);
  if (isQuotient) value = *sum;
  const auto* op = producedBy<Reduce>(value);
  if (op == nullptr || op->reduction != (isQuotient ? Reduction::Sum : Reduction::Mean) ||
      op->reducedAxes.empty() || op->element != sourceOf(value).element() ||
      op->reducedAxes != axisRange(op->reducedAxes.front(), value.rank())) {
    return {};
  }
  const TrailingMean mean{sourceOf(value), op->reducedAxes.front()};
  const Dim length = product(std::span(mean.source.shape()).subspan(mean.firstAxis));
  if (isQuotient && (!length.isConstant() || static_cast<double>(length.constant()) != *count)) {
    return {};
  }
  return mean;
}

/// The x whose squares `value` is a trailing mean of.
std::optional<TrailingMean> meanSquareOf(Value value) {
  const std::optional<TrailingMean> mean = trailingMeanOf(value);
  const Variable x;
  if (!mean || !matches(mean->source, applied(Function::Multiply, x, x))) return {};
  return TrailingMean{*x, mean->firstAxis};
}

/// What x is, less its trailing mean.
std::optional<TrailingMean> centeredFrom(Value x) {
  const Node* difference = appliedBy(x, Function::Subtract);
  if (difference == nullptr) return {};
  const std::optional<TrailingMean> mean = trailingMeanOf(difference->operand(1));
  return mean && mean->source == difference->operand(0) ? mean : std::nullopt;
}

/// The first axis, if `spread` is the trailing mean of the squares of x. For a centered x that may
/// be written as max(0, mean(source^2) - mean(source)^2).
std::optional<int> spreadAxisOf(Value spread, Value x) {
  if (const std::optional<TrailingMean> direct = meanSquareOf(spread)) {
    return direct->source == x ? std::optional(direct->firstAxis) : std::nullopt;
  }
  if (const auto floored = withNumber(spread, Function::Max); floored && floored->number == 0) {
    spread = floored->value;
  }
  const std::optional<TrailingMean> centered = centeredFrom(x);
  const Variable meanSquare;
  const Variable mean;
  if (!centered || !matches(spread, meanSquare - applied(Function::Multiply, mean, mean)) ||
      meanSquareOf(*meanSquare) != centered || trailingMeanOf(*mean) != centered) {
    return {};
  }
  return centered->firstAxis;
}

/// The y of which `value` is the root, or with a negative `sign` the reciprocal root. Else null.
Value radicandOf(Value value, double sign) {
  const Variable y;
  if (matches(value, power(y, 0.5 * sign))) return *y;
  if (sign > 0) return matches(value, sqrt(y)) ? *y : Value();
  return matches(value, exactly(1) / y) ? radicandOf(*y, 1) : Value();
}

/// Null unless `radicand`, which may be null, is the spread of x plus an epsilon.
Value normOf(Rewriter& rewriter, const Node& node, Value x, Value radicand, Value scale = {}) {
  const std::optional<WithNumber> sum = withNumber(radicand, Function::Add);
  if (!sum || sum->number < 0 || x.type() != node.result().type()) return {};
  const std::optional<int> axis = spreadAxisOf(sum->value, x);
  if (!axis) return {};
  const std::optional<TrailingMean> centered = centeredFrom(x);
  const bool subtractsMean = centered && centered->firstAxis == *axis;
  return normalize(rewriter.builder(), rewriter.mapped(subtractsMean ? centered->source : x),
                   {subtractsMean, sum->number}, *axis, rewriter.mapped(scale));
}

}  // namespace

Value matchNorm(Rewriter& rewriter, const Node& node) {
  if (appliedBy(node.result(), Function::Divide) != nullptr) {
    return normOf(rewriter, node, node.operand(0), radicandOf(node.operand(1), 1));
  }
  if (appliedBy(node.result(), Function::Multiply) == nullptr) return {};
  for (const size_t side : {0, 1}) {
    const Value x = node.operand(side);
    const Value factor = node.operand(1 - side);
    if (const Value norm = normOf(rewriter, node, x, radicandOf(factor, -1))) return norm;
    const Node* scaled = appliedBy(factor, Function::Multiply);
    for (size_t inner = 0; scaled != nullptr && inner < 2; ++inner) {
      const Value radicand = radicandOf(scaled->operand(inner), -1);
      if (const Value norm = normOf(rewriter, node, x, radicand, scaled->operand(1 - inner))) {
        return norm;
      }
    }
  }
  return {};
}

Value matchNormRow(Rewriter& rewriter, const Node& node) {
  const size_t slot = appliedBy(node.result(), Function::Multiply) != nullptr ? 1 : 2;
  const Variable x;
  const Variable row;
  // The Norm may have been made just now, so it is looked for in the new graph.
  const auto fits = [&] {
    const Value normalized = rewriter.mapped(*x);
    return producedBy<Norm>(normalized) != nullptr && rewriter.mapped(*row) != normalized &&
           !normalized.producer()->operand(slot) && !normalized.producer()->operand(2) &&
           row->dim(-1) == normalized.dim(-1) && row->count() == row->dim(-1);
  };
  const auto normalized = usedOnce(rewriter.uses(), x);
  if (!matches(node.result(), (normalized * row) | (normalized + row), fits)) return {};
  const Node& norm = *rewriter.mapped(*x).producer();
  Builder& b = rewriter.builder();
  b.setOrigin(norm.origin);
  Values operands = {norm.operand(0), norm.operand(1), {}};
  operands[slot] = reshape(b, rewriter.mapped(*row), {row->dim(-1)});
  return b.add(norm.op, operands);
}

}  // namespace rlx::compiler
