#include "compiler/passes/patterns/patterns.h"

#include <cmath>

#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"

namespace rlx::compiler {

std::optional<WithNumber> withNumber(Value result, Function function) {
  const Node* node = appliedBy(result, function);
  if (node == nullptr) return {};
  for (const size_t side : {1, 0}) {
    const std::optional<double> number = splatOf(node->operands[side]);
    const Value other = node->operands[1 - side];
    if (number && std::isfinite(*number) && other.type() == result.type()) {
      return WithNumber{other, *number};
    }
  }
  return {};
}

std::optional<WithNumber> scalingOf(Value result) {
  if (!isFloat(result.element())) return {};
  const Node* quotient = appliedBy(result, Function::Divide);
  if (quotient == nullptr) return withNumber(result, Function::Multiply);
  const double factor = 1 / splatOf(quotient->operands[1]).value_or(0);
  if (!std::isfinite(factor) || sourceOf(result).type() != result.type()) return {};
  return WithNumber{sourceOf(result), factor};
}

}  // namespace rlx::compiler
