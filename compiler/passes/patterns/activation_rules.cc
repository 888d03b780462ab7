#include <array>
#include <cmath>
#include <numbers>
#include <optional>

#include "compiler/ir/ops/constants.h"
#include "compiler/passes/patterns/function_rules.h"
#include "compiler/passes/patterns/matcher.h"
#include "compiler/passes/patterns/patterns.h"

namespace rlx::compiler {
namespace {

using namespace match;

/// No spelling of these functions nests deeper, and it keeps the work for a node bounded.
constexpr int kMaxDepth = 6;

/// Coefficients, from the constant term on.
using Cubic = std::array<double, 4>;

std::optional<Cubic> productOf(const Cubic& left, const Cubic& right) {
  Cubic result{};
  for (size_t first = 0; first < left.size(); ++first) {
    for (size_t second = 0; second < right.size(); ++second) {
      const double term = left[first] * right[second];
      if (term == 0) continue;
      if (first + second >= result.size()) return {};
      result[first + second] += term;
    }
  }
  return result;
}

/// `value` as a polynomial in x.
std::optional<Cubic> cubicOf(Value value, Value x, int depth = kMaxDepth) {
  if (value == x) return Cubic{0, 1};
  if (const std::optional<double> number = splatOf(value)) return Cubic{*number};
  if (depth == 0) return {};
  if (const std::optional<WithNumber> scaled = scalingOf(value)) {
    const std::optional<Cubic> inner = cubicOf(scaled->value, x, depth - 1);
    return inner ? productOf(*inner, {scaled->number}) : inner;
  }
  const bool isSum = appliedBy(value, Function::Add) != nullptr;
  if (!isSum && appliedBy(value, Function::Multiply) == nullptr) return {};
  std::optional<Cubic> left = cubicOf(value.producer()->operands[0], x, depth - 1);
  if (!left) return {};
  const std::optional<Cubic> right = cubicOf(value.producer()->operands[1], x, depth - 1);
  if (!right) return {};
  if (!isSum) return productOf(*left, *right);
  for (size_t power = 0; power < left->size(); ++power) (*left)[power] += (*right)[power];
  return left;
}

/// Whether `value` is that polynomial in x, but for the rounding of its constants to x's type.
bool isCubic(Value value, Value x, const Cubic& wanted) {
  double tolerance = 4e-7;
  if (x.element() == ElementType::Float64) tolerance = 1e-15;
  if (x.element() == ElementType::Float16) tolerance = 1e-3;
  const std::optional<Cubic> found = cubicOf(value, x);
  return found && std::ranges::equal(*found, wanted, [&](double actual, double exact) {
           return std::abs(actual - exact) <= tolerance * exact;
         });
}

struct Factors {
  double number = 1;
  Values values;
};

/// Takes apart the products that serve nothing else.
void collectFactors(const Uses& uses, Value value, Factors& factors, int depth = 0) {
  const bool isInner = depth == 0 || (depth < 3 && uses.soleUser(value) != nullptr);
  if (const auto scaled = isInner ? scalingOf(value) : std::nullopt) {
    factors.number *= scaled->number;
    collectFactors(uses, scaled->value, factors, depth + 1);
  } else if (const Node* product = isInner ? appliedBy(value, Function::Multiply) : nullptr) {
    for (const Value operand : product->operands) collectFactors(uses, operand, factors, depth + 1);
  } else {
    factors.values.push_back(value);
  }
}

/// The function for which x * gate / 2 is function(x).
std::optional<Function> geluGatedBy(Value gate, Value x) {
  constexpr double kSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const Variable inner;
  const auto is = [&](const auto& curve, const Cubic& cubic) {
    return matches(gate, typed(gate.type(), curve) + exactly(1),
                   [&] { return isCubic(*inner, x, cubic); });
  };
  if (is(erf(inner), {0, 1 / std::numbers::sqrt2})) return Function::Gelu;
  if (is(tanh(inner), {0, kSlope, 0, kSlope * 0.044715})) return Function::GeluTanh;
  return {};
}

}  // namespace

Value matchGelu(Rewriter& rewriter, const Node& node) {
  Factors factors;
  collectFactors(rewriter.uses(), node.result(), factors);
  if (factors.number != 0.5 || factors.values.size() != 2) return {};
  for (const size_t side : {0, 1}) {
    const Value x = factors.values[side];
    const Value gate = factors.values[1 - side];
    if (x.type() != node.result().type() || rewriter.uses().soleUser(gate) == nullptr) continue;
    if (const std::optional<Function> function = geluGatedBy(gate, x)) {
      return applyFunction(rewriter.builder(), *function, {rewriter.mapped(x)});
    }
  }
  return {};
}

Value matchSilu(Rewriter& rewriter, const Node& node) {
  const Variable x;
  if (!matches(node.result(), x * usedOnce(rewriter.uses(), sigmoid(x)))) return {};
  return applyFunction(rewriter.builder(), Function::Silu, {rewriter.mapped(*x)});
}

}  // namespace rlx::compiler
