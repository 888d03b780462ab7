#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"
#include "compiler/passes/patterns/function_rules.h"
#include "compiler/passes/patterns/matcher.h"
#include "compiler/passes/patterns/patterns.h"

namespace rlx::compiler {
namespace {

using namespace match;

/// A mean over some axis and all that follow it.
auto trailingMean(const Pattern auto& x) {
  return when(made<Reduce>(x), [](Value value) {
    const auto* mean = producedBy<Reduce>(value);
    return mean != nullptr && mean->reduction == Reduction::Mean && !mean->reducedAxes.empty() &&
           mean->element == sourceOf(value).element() &&
           mean->reducedAxes == axisRange(mean->reducedAxes.front(), value.rank());
  });
}

int firstAxisOf(Value mean) {
  return producedBy<Reduce>(mean)->reducedAxes.front();
}

}  // namespace

Value matchNorm(Rewriter& rewriter, const Node& node) {
  const Variable x;
  const Variable variance;
  const Variable sum;
  const Number epsilon;
  const auto spread =
      named(sum, named(variance, trailingMean(applied(Function::Multiply, x, x))) + epsilon);
  const auto root = sqrt(spread) | power(spread, 0.5);
  const auto whole = typed(node.result().type(), x);
  if (!matches(node.result(),
               (whole / root) | (whole * ((exactly(1) / root) | power(spread, -0.5))),
               [&] { return *epsilon >= 0 && variance->type() == sum->type(); })) {
    return {};
  }
  const int axis = firstAxisOf(*variance);
  const Variable source;
  const Variable mean;
  const bool subtractsMean = matches(*x, source - named(mean, trailingMean(source)),
                                     [&] { return firstAxisOf(*mean) == axis; });
  return normalize(rewriter.builder(), rewriter.mapped(subtractsMean ? *source : *x),
                   {subtractsMean, *epsilon}, axis);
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
