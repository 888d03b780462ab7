#include <array>
#include <cmath>
#include <numbers>
#include <optional>

#include "compiler/ir/ops/constants.h"
#include "compiler/passes/patterns/erfc_expansion.h"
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
  if (appliedBy(value, Function::Negate) != nullptr) {
    const std::optional<Cubic> inner = cubicOf(sourceOf(value), x, depth - 1);
    return inner ? productOf(*inner, {-1}) : inner;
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
           return std::abs(actual - exact) <= tolerance * std::abs(exact);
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
  if (const Value z = erfcArgumentOf(gate); z && isCubic(z, x, {0, -1 / std::numbers::sqrt2})) {
    return Function::Gelu;
  }
  const Variable inner;
  const auto is = [&](const auto& curve, const Cubic& cubic) {
    return matches(gate, typed(gate.type(), curve) + exactly(1),
                   [&] { return isCubic(*inner, x, cubic); });
  };
  if (is(erf(inner), {0, 1 / std::numbers::sqrt2})) return Function::Gelu;
  if (is(tanh(inner), {0, kSlope, 0, kSlope * 0.044715})) return Function::GeluTanh;
  return {};
}

auto spelledSigmoid(const Uses& uses, const Variable& x) {
  return exactly(1) / usedOnce(uses, exactly(1) + usedOnce(uses, applied(Function::Exp, -x)));
}

/// Null unless x has the node's type, which the constants of a pattern may have broadcast.
Value replacedBy(Function function, Rewriter& rewriter, const Node& node, Value x) {
  if (x.type() != node.result().type()) return {};
  return applyFunction(rewriter.builder(), function, {rewriter.mapped(x)});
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

Value matchSigmoid(Rewriter& rewriter, const Node& node) {
  const Variable x;
  if (!matches(node.result(), spelledSigmoid(rewriter.uses(), x))) return {};
  return replacedBy(Function::Sigmoid, rewriter, node, *x);
}

Value matchSilu(Rewriter& rewriter, const Node& node) {
  const Variable x;
  const Uses& uses = rewriter.uses();
  if (!matches(node.result(), x * usedOnce(uses, sigmoid(x) | spelledSigmoid(uses, x)))) return {};
  return replacedBy(Function::Silu, rewriter, node, *x);
}

Value matchSoftplus(Rewriter& rewriter, const Node& node) {
  using enum Function;
  const Variable x;
  const auto tail = applied(Log1p, applied(Exp, -applied(Abs, x)));
  const auto sum = applied(Add, applied(Max, x, exactly(0)), tail);
  if (!matches(node.result(),
               applied(Select, applied(IsNan, x), applied(Add, x, exactly(0)), sum))) {
    return {};
  }
  return replacedBy(Softplus, rewriter, node, *x);
}

}  // namespace rlx::compiler
