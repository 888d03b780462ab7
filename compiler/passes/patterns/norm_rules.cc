#include <optional>

#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"
#include "compiler/passes/patterns/function_rules.h"
#include "compiler/passes/patterns/patterns.h"

namespace rlx::compiler {
namespace {

/// The first axis that `value` is a mean over, if it is one over that and all later axes.
std::optional<int> trailingMeanAxis(Value value) {
  const auto* mean = producedBy<Reduce>(value);
  if (mean == nullptr || mean->reduction != Reduction::Mean || mean->axes.empty() ||
      mean->element != sourceOf(value).element() ||
      mean->axes != axisRange(mean->axes.front(), value.rank())) {
    return {};
  }
  return mean->axes.front();
}

Value rootedValue(Value root) {
  return appliedBy(root, Function::Sqrt) != nullptr ? sourceOf(root) : Value();
}

/// The v of 1 / sqrt(v) or v^-0.5; otherwise null.
Value inverselyRootedValue(Value factor) {
  if (const Node* quotient = appliedBy(factor, Function::Divide)) {
    return splatOf(quotient->operands[0]) == 1 ? rootedValue(quotient->operands[1]) : Value();
  }
  const Node* power = appliedBy(factor, Function::Power);
  return power != nullptr && splatOf(power->operands[1]) == -0.5 ? sourceOf(factor) : Value();
}

/// x / sqrt(spread), if that is a norm of x or of what x is the deviations of.
Value normOver(Rewriter& rewriter, Value x, Value spread) {
  const std::optional<WithNumber> padded = withNumber(spread, Function::Add);
  if (!padded || padded->number < 0) return {};
  const std::optional<int> axis = trailingMeanAxis(padded->value);
  if (!axis) return {};
  const Node* square = appliedBy(sourceOf(padded->value), Function::Multiply);
  if (square == nullptr || square->operands != Values{x, x}) return {};

  const Node* deviations = appliedBy(x, Function::Subtract);
  const bool subtractsMean = deviations != nullptr &&
                             trailingMeanAxis(deviations->operands[1]) == axis &&
                             sourceOf(deviations->operands[1]) == sourceOf(x);
  return normalize(rewriter.builder(), rewriter.mapped(subtractsMean ? sourceOf(x) : x),
                   {subtractsMean, padded->number}, *axis);
}

}  // namespace

Value matchNorm(Rewriter& rewriter, const Node& node) {
  const Function function = node.as<Elementwise>()->function;
  if (function != Function::Divide && function != Function::Multiply) return {};
  for (const size_t side : {0, 1}) {
    const Value x = node.operands[side];
    const Value other = node.operands[1 - side];
    if (x.type() != node.result().type() || (function == Function::Divide && side == 1)) continue;
    const Value spread =
        function == Function::Divide ? rootedValue(other) : inverselyRootedValue(other);
    if (const Value norm = normOver(rewriter, x, spread)) return norm;
  }
  return {};
}

Value matchNormRow(Rewriter& rewriter, const Node& node) {
  const Function function = node.as<Elementwise>()->function;
  if (function != Function::Multiply && function != Function::Add) return {};
  const size_t slot = function == Function::Multiply ? 1 : 2;
  for (const size_t side : {0, 1}) {
    const Value normalized = rewriter.mapped(node.operands[side]);
    const Value row = rewriter.mapped(node.operands[1 - side]);
    if (producedBy<Norm>(normalized) == nullptr || row == normalized ||
        rewriter.uses().soleUser(node.operands[side]) != &node ||
        row.dim(-1) != normalized.dim(-1) || row.count() != row.dim(-1)) {
      continue;
    }
    const Node& norm = *normalized.producer();
    if (norm.operand(slot) || norm.operand(2)) continue;
    Builder& b = rewriter.builder();
    b.setOrigin(norm.origin);
    Values operands = {norm.operand(0), norm.operand(1), {}};
    operands[slot] = reshape(b, row, {row.dim(-1)});
    return b.add(norm.op, operands);
  }
  return {};
}

}  // namespace rlx::compiler
