#include "runtime/execution/dims.h"

#include <algorithm>
#include <array>
#include <limits>

#include "runtime/system/error.h"
#include "schemas/plan_generated.h"

namespace rlx::runtime {
namespace {

constexpr int kMaxDepth = 4096;

int argumentCount(fb::Operation operation) {
  if (operation <= fb::Operation::Symbol) return 0;
  return operation == fb::Operation::Select ? 3 : 2;
}

std::optional<int64_t> divide(fb::Operation operation, int64_t a, int64_t b) {
  if (b == 0 || (b == -1 && a == std::numeric_limits<int64_t>::min())) return {};
  const bool roundsAway = a % b != 0 && (a < 0) != (b < 0);
  if (operation == fb::Operation::Modulo) return a % b + (roundsAway ? b : 0);
  return a / b - (roundsAway ? 1 : 0);
}

std::optional<int64_t> combine(fb::Operation operation, int64_t a, int64_t b) {
  int64_t result = 0;
  switch (operation) {
    case fb::Operation::Add:
      if (__builtin_add_overflow(a, b, &result)) return {};
      return result;
    case fb::Operation::Multiply:
      if (__builtin_mul_overflow(a, b, &result)) return {};
      return result;
    case fb::Operation::Min: return std::min(a, b);
    case fb::Operation::Max: return std::max(a, b);
    case fb::Operation::Equal: return a == b ? 1 : 0;
    case fb::Operation::Less: return a < b ? 1 : 0;
    default: return divide(operation, a, b);
  }
}

}  // namespace

void verifyExpressions(std::span<const fb::Expression> expressions, size_t symbolCount) {
  std::vector<int> depths(expressions.size());
  for (size_t index = 0; index < expressions.size(); ++index) {
    const fb::Expression& expression = expressions[index];
    require(expression.operation() <= fb::Operation::MAX, "a known operation");
    if (expression.operation() == fb::Operation::Symbol) {
      require(static_cast<uint64_t>(expression.value()) < symbolCount, "a known symbol");
    }
    const std::array arguments = {expression.first(), expression.second(), expression.third()};
    for (int position = 0; position < argumentCount(expression.operation()); ++position) {
      require(arguments[position] < index, "expressions in order");
      depths[index] = std::max(depths[index], depths[arguments[position]] + 1);
    }
    require(depths[index] <= kMaxDepth, "expressions of bounded depth");
  }
}

Dims::Dims(std::span<const fb::Expression> expressions, size_t symbolCount)
    : expressions_(expressions), symbols_(symbolCount), remembered_(expressions.size()) {}

std::optional<int64_t> Dims::tryValue(uint32_t expression) {
  require(expression < expressions_.size(), "a known expression");
  Remembered& entry = remembered_[expression];
  if (entry.epoch != epoch_) entry = {epoch_, evaluate(expressions_[expression])};
  return entry.value;
}

int64_t Dims::value(uint32_t expression) {
  const std::optional<int64_t> result = tryValue(expression);
  if (!result) fail(RLX_RUN_FAILED, "a size overflows 64 bits, or is divided by zero");
  return *result;
}

std::optional<int64_t> Dims::evaluate(const fb::Expression& expression) {
  if (expression.operation() == fb::Operation::Constant) return expression.value();
  if (expression.operation() == fb::Operation::Symbol) return symbols_[expression.value()];
  const std::optional<int64_t> first = tryValue(expression.first());
  if (!first) return {};
  if (expression.operation() == fb::Operation::Select) {
    return tryValue(*first != 0 ? expression.second() : expression.third());
  }
  const std::optional<int64_t> second = tryValue(expression.second());
  if (!second) return {};
  return combine(expression.operation(), *first, *second);
}

}  // namespace rlx::runtime
