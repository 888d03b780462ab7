// Gradients of functions of elements.
#include "compiler/ir/ops/elementwise.h"

#include <numbers>

#include "compiler/gradients/rules.h"
#include "compiler/ir/ops/constants.h"

namespace rlx::compiler::gradients {
namespace {

/// A value with operators, so that derivatives read as formulas.
struct Formula {
  Builder* b;
  Value value;

  Formula number(double number) const { return {b, scalarLike(*b, number, value)}; }
  Formula apply(Function function) const { return {b, applyFunction(*b, function, {value})}; }
  Formula apply(Function function, Formula other) const {
    return {b, applyFunction(*b, function, {value, other.value})};
  }
};

Formula operator-(Formula x) {
  return x.apply(Function::Negate);
}
Formula operator+(Formula x, Formula y) {
  return x.apply(Function::Add, y);
}
Formula operator-(Formula x, Formula y) {
  return x.apply(Function::Subtract, y);
}
Formula operator*(Formula x, Formula y) {
  return x.apply(Function::Multiply, y);
}
Formula operator/(Formula x, Formula y) {
  return x.apply(Function::Divide, y);
}
Formula operator*(double factor, Formula x) {
  return x * x.number(factor);
}
Formula unlessZero(Formula guard, Formula x) {
  return {x.b, gradients::unlessZero(*x.b, guard.value, x.value)};
}

Formula erfSlope(Formula x) {
  return 2 * std::numbers::inv_sqrtpi * (-(x * x)).apply(Function::Exp);
}

Formula geluSlope(Formula x) {
  const Formula erf = (std::numbers::sqrt2 / 2 * x).apply(Function::Erf);
  const Formula bell = (-0.5 * (x * x)).apply(Function::Exp);
  return 0.5 * (erf + x.number(1)) + std::numbers::inv_sqrtpi / std::numbers::sqrt2 * (x * bell);
}

Formula geluTanhSlope(Formula x) {
  constexpr double kScale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  constexpr double kCubic = 0.044715;
  const Formula one = x.number(1);
  const Formula tanh = (kScale * x * (one + kCubic * (x * x))).apply(Function::Tanh);
  const Formula flatness = one - tanh * tanh;
  const Formula inner = kScale * (one + 3 * kCubic * (x * x));
  return 0.5 * (one + tanh + unlessZero(flatness, x * flatness * inner));
}

/// The derivative of y = function(x), for the functions whose derivative is bounded.
std::optional<Formula> boundedSlope(Function function, Formula x, Formula y) {
  const Formula one = x.number(1);
  switch (function) {
    case Function::Abs: return x.apply(Function::Sign);
    case Function::Sin: return x.apply(Function::Cos);
    case Function::Cos: return -x.apply(Function::Sin);
    case Function::Atan: return one / (one + x * x);
    case Function::Tanh: return one - y * y;
    case Function::Asinh: return one / y.apply(Function::Cosh);
    case Function::Erf: return erfSlope(x);
    case Function::Erfc: return -erfSlope(x);
    case Function::Sigmoid: return y * (one - y);
    case Function::Softplus: return x.apply(Function::Sigmoid);
    case Function::Silu: return y + x.apply(Function::Sigmoid) * (one - y);
    case Function::Gelu: return geluSlope(x);
    case Function::GeluTanh: return geluTanhSlope(x);
    default: return {};
  }
}

/// As `boundedSlope`, for those whose derivative overflows, has a pole, or is NaN somewhere.
std::optional<Formula> unboundedSlope(Function function, Formula x, Formula y) {
  const Formula one = x.number(1);
  switch (function) {
    case Function::Sqrt: return x.number(0.5) / y;
    case Function::Cbrt: return one / (3 * (y * y));
    case Function::ErfInv: return one / erfSlope(y);
    case Function::Exp: return y;
    case Function::Expm1: return x.apply(Function::Exp);
    case Function::Log: return one / x;
    case Function::Log1p: return one / (one + x);
    case Function::Tan: return one + y * y;
    case Function::Asin: return one / ((one - x) * (one + x)).apply(Function::Sqrt);
    case Function::Acos: return -one / ((one - x) * (one + x)).apply(Function::Sqrt);
    case Function::Sinh: return x.apply(Function::Cosh);
    case Function::Cosh: return x.apply(Function::Sinh);
    case Function::Acosh: return one / y.apply(Function::Sinh);
    case Function::Atanh: return one / ((one - x) * (one + x));
    default: return {};
  }
}

/// The rule for one node. Where a slope may be infinite or NaN, a gradient of 0 stays 0: the side
/// of a Where that wasn't chosen, such as the exponential in Elu, must not spoil the other.
class ElementwiseRule {
 public:
  ElementwiseRule(Step& step, Function function)
      : step_(step),
        b_(step.builder()),
        function_(function),
        result_{&b_, step.result()},
        gradient_{&b_, step.gradient()} {}

  /// Empty if the function has no rule.
  std::optional<Formula> gradientOf(size_t index) const {
    switch (function_) {
      case Function::Cast:
      case Function::SaturatingCast:
        return Formula{&b_, cast(b_, gradient_.value, operand(0).value.element())};
      case Function::Select: return selected(index);
      case Function::Add: return gradient_;
      case Function::Subtract: return index == 0 ? gradient_ : -gradient_;
      case Function::Negate: return -gradient_;
      case Function::Multiply: return gradient_ * operand(1 - index);
      case Function::Divide: return ofQuotient(index);
      case Function::Remainder:
      case Function::Modulo: return ofRemainder(index);
      case Function::Power: return ofPower(index);
      case Function::Fma: return index == 2 ? gradient_ : gradient_ * operand(1 - index);
      case Function::Hypot: return gradient_ * unlessZero(result_, operand(index) / result_);
      case Function::Atan2: return ofAngle(index);
      case Function::Min:
      case Function::Max: return ofExtreme(index);
      default: return ofUnary();
    }
  }

 private:
  Formula operand(size_t index) const { return {&b_, step_.operand(index)}; }

  Formula selected(size_t index) const {
    const Value zero = gradient_.number(0).value;
    const Value gradient = gradient_.value;
    return {&b_, where(b_, step_.operand(0), index == 1 ? gradient : zero,
                       index == 1 ? zero : gradient)};
  }

  Formula ofQuotient(size_t index) const {
    const Formula share = gradient_ / operand(1);
    return unlessZero(gradient_, index == 0 ? share : -(share * result_));
  }

  Formula ofRemainder(size_t index) const {
    if (index == 0) return gradient_;
    const Formula multiples = ((result_ - operand(0)) / operand(1)).apply(Function::Round);
    return unlessZero(gradient_, gradient_ * multiples);
  }

  Formula ofPower(size_t index) const {
    const Formula base = operand(0);
    const Formula exponent = operand(1);
    const Formula slope =
        index == 0 ? unlessZero(exponent,
                                exponent * base.apply(Function::Power, exponent - base.number(1)))
                   : unlessZero(base, result_ * base.apply(Function::Log));
    return unlessZero(gradient_, gradient_ * slope);
  }

  Formula ofAngle(size_t index) const {
    const Formula radius = operand(0).apply(Function::Hypot, operand(1));
    const Formula across = index == 0 ? operand(1) : -operand(0);
    return gradient_ * unlessZero(radius, across / radius / radius);
  }

  /// Equal operands share the gradient, but a constant takes it all, so that Relu is flat at 0.
  Formula ofExtreme(size_t index) const {
    const Value other = step_.operand(1 - index);
    const Value isOther = equal(b_, result_.value, other);
    if (constantOf(other) != nullptr) {
      return {&b_, where(b_, isOther, gradient_.number(0).value, gradient_.value)};
    }
    const Value isOwn = equal(b_, result_.value, step_.operand(index));
    return {&b_,
            where(b_, isOther, onlyWhere(b_, isOwn, (0.5 * gradient_).value), gradient_.value)};
  }

  std::optional<Formula> ofUnary() const {
    if (const auto slope = boundedSlope(function_, operand(0), result_)) return gradient_ * *slope;
    const auto slope = unboundedSlope(function_, operand(0), result_);
    if (!slope) return {};
    return unlessZero(gradient_, gradient_ * *slope);
  }

  Step& step_;
  Builder& b_;
  Function function_;
  Formula result_;
  Formula gradient_;
};

}  // namespace

void reversePrimitive(Step& step, const Elementwise& op) {
  const ElementwiseRule rule(step, op.function);
  for (size_t index = 0; index < step.node().operands.size(); ++index) {
    if (!step.needs(index)) continue;
    const std::optional<Formula> gradient = rule.gradientOf(index);
    if (!gradient) failWithoutRule(traitsOf(op.function).name);
    step.passSummed(index, gradient->value);
  }
}

}  // namespace rlx::compiler::gradients
