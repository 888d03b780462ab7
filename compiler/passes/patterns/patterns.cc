#include "compiler/passes/patterns/patterns.h"

#include "compiler/passes/patterns/matcher.h"

namespace rlx::compiler {

using namespace match;

std::optional<WithNumber> withNumber(Value result, Function function) {
  const Variable x;
  const Number number;
  if (!result || !matches(result, commuted(function, typed(result.type(), x), number))) return {};
  return WithNumber{*x, *number};
}

std::optional<WithNumber> scalingOf(Value result) {
  if (!isFloat(result.element())) return {};
  const Variable x;
  const Number divisor;
  if (matches(result, typed(result.type(), x) / divisor,
              [&] { return std::isfinite(1 / *divisor); })) {
    return WithNumber{*x, 1 / *divisor};
  }
  return withNumber(result, Function::Multiply);
}

}  // namespace rlx::compiler
