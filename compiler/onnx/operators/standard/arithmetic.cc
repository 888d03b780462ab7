// Arithmetic, comparisons, logic and bit operations.
#include <limits>

#include "compiler/compose/widened_float.h"
#include "compiler/error.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/graph/short_extents.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

template <Function F>
Value importFunction(const OnnxNode& node, Builder& b) {
  Values operands(traitsOf(F).arity);
  for (size_t index = 0; index < operands.size(); ++index) operands[index] = node.input(index);
  return applyFunction(b, F, operands);
}

template <Function F>
Value importSwapped(const OnnxNode& node, Builder& b) {
  return applyFunction(b, F, {node.input(1), node.input(0)});
}

template <Function F>
Value importLogical(const OnnxNode& node, Builder& b) {
  TypeRule::requireElement(node.input(0), ElementType::Bool);
  return importFunction<F>(node, b);
}

Value combine(Builder& b, Function function, const Values& operands) {
  Value result = operands.front();
  for (size_t index = 1; index < operands.size(); ++index) {
    result = withShortExtents(b, applyFunction(b, function, {result, operands[index]}));
  }
  return result;
}

template <Function F>
Value importVariadic(const OnnxNode& node, Builder& b) {
  return combine(b, F, node.inputs());
}

Value importMean(const OnnxNode& node, Builder& b) {
  Values operands = node.inputs();
  for (Value& operand : operands) operand = widenedFloat(b, operand);
  const Value sum = combine(b, Function::Add, operands);
  const Value mean = divide(b, sum, scalarLike(b, static_cast<double>(operands.size()), sum));
  return cast(b, mean, node.input(0).element());
}

Value importReciprocal(const OnnxNode& node, Builder& b) {
  return divide(b, scalarLike(b, 1, node.input(0)), node.input(0));
}

Value importMod(const OnnxNode& node, Builder& b) {
  const Function function = node.flag("fmod") ? Function::Remainder : Function::Modulo;
  return applyFunction(b, function, {node.input(0), node.input(1)});
}

/// Null where there is no cheaper way than the general one.
Value powerByConstant(Builder& b, Value x, double exponent) {
  if (exponent == 2) return multiply(b, x, x);
  if (exponent != 3) return {};
  const Value wide = widenedFloat(b, x);
  return cast(b, multiply(b, multiply(b, wide, wide), wide), x.element());
}

/// A type that holds both operands of Pow.
ElementType powerType(Value base, Value exponent) {
  if (base.element() == exponent.element()) return base.element();
  const ElementType wide = computeTypeOf(base.element());
  if (isFloat(wide) != isFloat(exponent.element())) {
    const std::optional<double> known = splatOf(exponent);
    return isFloat(wide) && known && static_cast<float>(*known) == *known ? wide
                                                                          : ElementType::Float64;
  }
  return exponent.element() == ElementType::Float64 ? ElementType::Float64 : wide;
}

Value importPow(const OnnxNode& node, Builder& b) {
  const Value base = node.input(0);
  const Value exponent = node.input(1);
  if (const std::optional<double> known = splatOf(exponent); known && exponent.count() == 1) {
    if (const Value power = powerByConstant(b, base, *known)) {
      return withRank(b, power, std::max(base.rank(), exponent.rank()));
    }
  }
  const ElementType common = powerType(base, exponent);
  const Value power =
      applyFunction(b, Function::Power, {cast(b, base, common), cast(b, exponent, common)});
  return cast(b, power, base.element());
}

Value importBitShift(const OnnxNode& node, Builder& b) {
  if (!node.has("direction")) fail("it lacks the attribute \"direction\"");
  if (node.opset() < 28 && !isUnsignedInteger(node.input(0).element())) {
    fail("before opset 28 it shifts unsigned integers, not {}", nameOf(node.input(0).element()));
  }
  const Function right = isSignedInteger(node.input(0).element()) ? Function::ShiftRightArithmetic
                                                                  : Function::ShiftRight;
  const auto function =
      node.choice<Function>("direction", {{"LEFT", Function::ShiftLeft}, {"RIGHT", right}});
  return applyFunction(b, function, {node.input(0), node.input(1)});
}

Value importIsInf(const OnnxNode& node, Builder& b) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  // Widened, because some float8 types can't hold the infinity to compare with.
  const Value x = widenedFloat(b, node.input(0));
  if (!isFloat(x.element())) fail("it takes floats, not {}", nameOf(x.element()));
  const bool positive = node.flag("detect_positive", true);
  const bool negative = node.flag("detect_negative", true);
  if (!positive && !negative) return broadcastTo(b, scalar(b, 0, ElementType::Bool), x.shape());
  const Value tested = positive && negative ? applyFunction(b, Function::Abs, {x}) : x;
  return equal(b, tested, scalarLike(b, positive ? kInfinity : -kInfinity, x));
}

}  // namespace

OperatorTable arithmeticOperators() {
  using enum Function;
  return {
      {kOnnxDomain, "Abs", importFunction<Abs>},
      {kOnnxDomain, "Acos", importFunction<Acos>},
      {kOnnxDomain, "Acosh", importFunction<Acosh>},
      {kOnnxDomain, "Add", importFunction<Add>},
      {kOnnxDomain, "And", importLogical<And>},
      {kOnnxDomain, "Asin", importFunction<Asin>},
      {kOnnxDomain, "Asinh", importFunction<Asinh>},
      {kOnnxDomain, "Atanh", importFunction<Atanh>},
      {kOnnxDomain, "BitShift", importBitShift},
      {kOnnxDomain, "BitwiseAnd", importFunction<And>},
      {kOnnxDomain, "BitwiseNot", importFunction<Not>},
      {kOnnxDomain, "BitwiseOr", importFunction<Or>},
      {kOnnxDomain, "BitwiseXor", importFunction<Xor>},
      {kOnnxDomain, "Ceil", importFunction<Ceil>},
      {kOnnxDomain, "Cos", importFunction<Cos>},
      {kOnnxDomain, "Cosh", importFunction<Cosh>},
      {kOnnxDomain, "Div", importFunction<Divide>},
      {kOnnxDomain, "Equal", importFunction<Equal>},
      {kOnnxDomain, "Erf", importFunction<Erf>},
      {kOnnxDomain, "Exp", importFunction<Exp>},
      {kOnnxDomain, "Expm1", importFunction<Expm1>},
      {kOnnxDomain, "Floor", importFunction<Floor>},
      {kOnnxDomain, "Greater", importSwapped<Less>},
      {kOnnxDomain, "GreaterOrEqual", importSwapped<LessOrEqual>},
      {kOnnxDomain, "IsInf", importIsInf},
      {kOnnxDomain, "IsNaN", importFunction<IsNan>},
      {kOnnxDomain, "Less", importFunction<Less>},
      {kOnnxDomain, "LessOrEqual", importFunction<LessOrEqual>},
      {kOnnxDomain, "Log", importFunction<Log>},
      {kOnnxDomain, "Log1p", importFunction<Log1p>},
      {kOnnxDomain, "Max", importVariadic<Max>},
      {kOnnxDomain, "Mean", importMean},
      {kOnnxDomain, "Min", importVariadic<Min>},
      {kOnnxDomain, "Mod", importMod},
      {kOnnxDomain, "Mul", importFunction<Multiply>},
      {kOnnxDomain, "Neg", importFunction<Negate>},
      {kOnnxDomain, "Not", importLogical<Not>},
      {kOnnxDomain, "Or", importLogical<Or>},
      {kOnnxDomain, "Pow", importPow},
      {kOnnxDomain, "Reciprocal", importReciprocal},
      {kOnnxDomain, "Round", importFunction<Round>},
      {kOnnxDomain, "Sigmoid", importFunction<Sigmoid>},
      {kOnnxDomain, "Sign", importFunction<Sign>},
      {kOnnxDomain, "Sin", importFunction<Sin>},
      {kOnnxDomain, "Sinh", importFunction<Sinh>},
      {kOnnxDomain, "Softplus", importFunction<Softplus>},
      {kOnnxDomain, "Sqrt", importFunction<Sqrt>},
      {kOnnxDomain, "Sub", importFunction<Subtract>},
      {kOnnxDomain, "Sum", importVariadic<Add>},
      {kOnnxDomain, "Tan", importFunction<Tan>},
      {kOnnxDomain, "Tanh", importFunction<Tanh>},
      {kOnnxDomain, "Xor", importLogical<Xor>},
  };
}

}  // namespace rlx::compiler
