#include "compiler/ir/ops/reduction.h"
#include "compiler/passes/patterns/function_rules.h"
#include "compiler/passes/patterns/matcher.h"
#include "compiler/passes/patterns/patterns.h"

namespace rlx::compiler {
namespace {

using namespace match;

/// The axis, if `value` is that reduction of x along one. A narrow float may be widened for it.
std::optional<int> reducedAxisOf(Value value, Reduction reduction, Value x) {
  const bool isWidened = appliedBy(value, Function::Cast) != nullptr ||
                         appliedBy(value, Function::SaturatingCast) != nullptr;
  if (isWidened) value = sourceOf(value);
  const auto* op = producedBy<Reduce>(value);
  if (op == nullptr || op->reduction != reduction || op->reducedAxes.size() != 1) return {};
  Value source = sourceOf(value);
  if (isWidened) {
    if (appliedBy(source, Function::Cast) == nullptr) return {};
    if (source.element() != computeTypeOf(x.element())) return {};
    source = sourceOf(source);
  }
  return source == x ? std::optional(op->reducedAxes.front()) : std::nullopt;
}

}  // namespace

Value matchSoftmax(Rewriter& rewriter, const Node& node) {
  const Variable x;
  const Variable greatest;
  const Variable shifted;
  const Variable powers;
  const Variable sum;
  const auto shift = named(shifted, applied(Function::Subtract, x, greatest));
  const bool isLogarithm = matches(node.result(), shift - applied(Function::Log, sum));
  if (isLogarithm) {
    Value summed = *sum;
    for (int step = 0; step < 3 && appliedBy(summed, Function::Exp) == nullptr; ++step) {
      if (summed.producer() == nullptr || summed.producer()->operands.size() != 1) return {};
      summed = sourceOf(summed);
    }
    if (!matches(summed, named(powers, applied(Function::Exp, shifted)))) return {};
  } else if (!matches(node.result(), named(powers, applied(Function::Exp, shift)) / sum)) {
    return {};
  }
  // Where a gradient reads the exponentials too, they would be computed twice.
  if (rewriter.uses().isRegionResult(*powers) ||
      rewriter.uses().users(*powers).size() != (isLogarithm ? 1 : 2)) {
    return {};
  }
  const std::optional<int> axis = reducedAxisOf(*greatest, Reduction::Max, *x);
  if (!axis || axis != reducedAxisOf(*sum, Reduction::Sum, *powers)) return {};
  return rewriter.builder().add(Softmax{*axis, isLogarithm}, {rewriter.mapped(*x)});
}

}  // namespace rlx::compiler
