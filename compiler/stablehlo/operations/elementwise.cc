#include "compiler/stablehlo/operations/elementwise.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>

#include "compiler/compose/widened_float.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"
#include "compiler/stablehlo/operations/bits.h"
#include "compiler/stablehlo/operations/complex_functions.h"
#include "compiler/stablehlo/operations/shape.h"
#include "compiler/stablehlo/registry.h"

namespace rlx::compiler::stablehlo {
namespace {

using enum Function;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Complex complexOf(Builder& b, const Array& z) {
  return {{b, z.real}, {b, z.imaginary}};
}

Array arrayOf(Complex z) {
  return {z.real, z.imaginary};
}

/// The call's operands, which are required to have one type.
Arrays alikeOperands(const Call& call, Builder& b, size_t count) {
  call.requireOperands(count);
  Arrays operands = withOneShape(b, call.operands());
  for (const Array& operand : operands) {
    if (operand.isComplex() != operands.front().isComplex()) {
      fail("one of its operands is complex, and another is not");
    }
  }
  return operands;
}

/// What was reshaped to give `value`, if elementwise work is better done before that. StableHLO
/// drops the axes of a reduction and splits those of a product, and then scales or shifts the
/// result. Done first, that joins the product's epilogue, and norms look as they do in ONNX.
Value reshapedSource(Value value) {
  if (producedBy<Reshape>(value) == nullptr) return {};
  const Value source = value.producer()->operand(0);
  if (producedBy<Reduce>(source) != nullptr) {
    return agreeButForOnes(source.shape(), value.shape()) ? source : Value();
  }
  const bool isComputed =
      producedBy<MatMul>(source) != nullptr || producedBy<Elementwise>(source) != nullptr;
  return isComputed ? source : Value();
}

/// `operand` as one that broadcasts to `shape`, which has as many elements. Null where that would
/// take a copy.
Value beforeReshape(Builder& b, Value operand, const Shape& shape) {
  if (producedBy<Reshape>(operand) != nullptr && operand.producer()->operand(0).shape() == shape) {
    return operand.producer()->operand(0);
  }
  const Value distinct = distinctPart(b, operand);
  Shape row(shape.size(), 1);
  if (distinct.count() == 1) return reshape(b, distinct, row);
  if (shape.empty() || distinct.count() != shape.back()) return {};
  const auto isOne = [](Dim extent) { return extent == 1; };
  const auto first = std::ranges::find_if_not(distinct.shape(), isOne);
  if (!std::equal(first, distinct.shape().end(),
                  operand.shape().begin() + (first - distinct.shape().begin()))) {
    return {};
  }
  row.back() = shape.back();
  return reshape(b, distinct, row);
}

/// The function of operands of one shape, before their reshapes where that is better.
Value beneathReshapes(Builder& b, const Values& operands,
                      const std::function<Value(const Values&)>& function) {
  for (const Value operand : operands) {
    const Value source = isFloat(operand.element()) ? reshapedSource(operand) : Value();
    if (!source) continue;
    Values earlier;
    for (const Value each : operands) earlier.push_back(beforeReshape(b, each, source.shape()));
    if (std::ranges::count(earlier, Value()) > 0) break;
    return reshape(b, broadcastTo(b, function(earlier), source.shape()), operand.shape());
  }
  return function(operands);
}

Value applyToReals(Builder& b, Function function, const Values& operands) {
  return beneathReshapes(b, operands,
                         [&](const Values& given) { return applyFunction(b, function, given); });
}

Array applyUnary(const Call& call, Builder& b, Function function) {
  const Array x = alikeOperands(call, b, 1).front();
  if (x.isComplex()) {
    const Complex z = complexOf(b, x);
    return function == Abs ? Array(magnitude(z)) : arrayOf(applyToComplex(function, z));
  }
  if (function == Sign && producedBy<DimValues>(x.real) != nullptr) {
    return clamped({b, x.real}, -1, 1).value();  // Which stays a formula of dimensions.
  }
  return applyToReals(b, function, {x.real});
}

/// Dividing an integer by 0 gives all ones, and the remainder is the dividend, as in XLA.
Value divideIntegers(Function function, Term x, Term y) {
  const Term isZero = equals(y, 0);
  const Term result = applied(function, x, choose(isZero, y.like(1), y));
  return choose(isZero, function == Divide ? integerLike(x, ~uint64_t{0}) : x, result);
}

/// The operand that the function returns as it is. JAX's softmax and Flax's norms have such steps.
Value unchangedOperand(Builder& b, Function function, Value x, Value y) {
  const auto is = [&](Value operand, double number) {
    const std::optional<double> splat = splatOf(distinctPart(b, operand));
    return splat == number && std::signbit(*splat) == std::signbit(number);
  };
  if (!isFloat(x.element()) || x.element() != y.element()) return {};
  if (function == Max && is(x, -kInfinity)) return y;
  return (function == Max && is(y, -kInfinity)) || (function == Subtract && is(y, 0)) ? x : Value();
}

Array applyBinary(const Call& call, Builder& b, Function function) {
  const Arrays operands = alikeOperands(call, b, 2);
  if (operands[0].isComplex()) {
    return arrayOf(applyToComplex(function, complexOf(b, operands[0]), complexOf(b, operands[1])));
  }
  const Term x(b, operands[0].real);
  const Term y(b, operands[1].real);
  if (const Value same = unchangedOperand(b, function, x, y)) return same;
  if (x.element() == ElementType::Bool && function == Add) function = Or;
  if (x.element() == ElementType::Bool && function == Multiply) function = And;
  if (isInteger(x.element()) && (function == Divide || function == Remainder)) {
    return divideIntegers(function, x, y);
  }
  if (isUnsignedInteger(x.element()) && function == ShiftRightArithmetic) {
    return withBits(applied(function, bitsOf(x, true), bitsOf(y, true)), x.element()).value();
  }
  return applyToReals(b, function, {x, y});
}

template <Function kFunction>
Array importFunction(const Call& call, Builder& b) {
  return (traitsOf(kFunction).arity == 1 ? applyUnary : applyBinary)(call, b, kFunction);
}

/// A formula of one float, which is rounded to a narrow type only at its end.
Value byFormula(const Call& call, Builder& b, Term (*formula)(Term)) {
  call.requireOperands(1);
  return beneathReshapes(b, {call.real(0)}, [&](const Values& given) {
    const Term result = formula({b, widenedFloat(b, given.front())});
    return isFloat(result.element()) ? result.as(given.front().element()) : result;
  });
}

Array importReciprocalRoot(const Call& call, Builder& b) {
  if (!call.operand(0).isComplex()) {
    return byFormula(call, b, [](Term x) { return 1 / x.apply(Sqrt); });
  }
  const Complex z = complexOf(b, call.operand(0));
  return arrayOf(Complex{z.real.like(1), z.real.like(0)} / applyToComplex(Sqrt, z));
}

Array importRoundAwayFromZero(const Call& call, Builder& b) {
  return byFormula(call, b, [](Term x) {
    const Term whole = x.apply(Abs).apply(Floor);
    return choose(x.apply(Abs) - whole >= 0.5, whole + 1, whole) * x.apply(Sign);
  });
}

Array importIsFinite(const Call& call, Builder& b) {
  return byFormula(call, b, [](Term x) { return x.apply(Abs) < kInfinity; });
}

Array importIsInfinite(const Call& call, Builder& b) {
  return byFormula(call, b, [](Term x) { return equals(x.apply(Abs), kInfinity); });
}

Array importIsPositiveInfinity(const Call& call, Builder& b) {
  return byFormula(call, b, [](Term x) { return equals(x, kInfinity); });
}

Array importIsNegativeInfinity(const Call& call, Builder& b) {
  return byFormula(call, b, [](Term x) { return equals(x, -kInfinity); });
}

Array importSquare(const Call& call, Builder& b) {
  return applyBinary(call.with({call.operand(0), call.operand(0)}), b, Multiply);
}

Term comparedComplex(std::string_view direction, Complex z, Complex w) {
  const Term isSame = equals(z.real, w.real) & equals(z.imaginary, w.imaginary);
  if (direction == "EQ") return isSame;
  if (direction == "NE") return isSame.apply(Not);
  return choose(equals(z.real, w.real), compared(direction, z.imaginary, w.imaginary),
                compared(direction, z.real, w.real));
}

Array importCompare(const Call& call, Builder& b) {
  const Arrays operands = alikeOperands(call, b, 2);
  const std::string_view direction = call.word("comparison_direction");
  if (operands[0].isComplex()) {
    return comparedComplex(direction, complexOf(b, operands[0]), complexOf(b, operands[1])).value();
  }
  const Term x(b, operands[0].real);
  const Term y(b, operands[1].real);
  if (isFloat(x.element()) && call.word("compare_type", "") == "TOTALORDER") {
    return compared(direction, totalOrderKey(x), totalOrderKey(y)).value();
  }
  return compared(direction, x, y).value();
}

/// An operand that may be a scalar instead of having the shape of `like`.
Array scalarOrAlike(Builder& b, const Array& x, const Array& like) {
  if (x.rank() > 0) return withOneShape(b, {like, x}).back();
  return eachPart(x, [&](Value part) { return broadcastTo(b, part, like.shape()); });
}

Array importSelect(const Call& call, Builder& b) {
  call.requireOperands(3);
  const Arrays choices = withOneShape(b, {call.operand(1), call.operand(2)});
  const Value condition = scalarOrAlike(b, call.real(0), choices[0]).real;
  return eachPart(choices[0], choices[1],
                  [&](Value x, Value y) { return where(b, condition, x, y); });
}

Array importClamp(const Call& call, Builder& b) {
  call.requireOperands(3);
  const Array& x = call.operand(1);
  const Array raised = applyBinary(call.with({x, scalarOrAlike(b, call.operand(0), x)}), b, Max);
  return applyBinary(call.with({raised, scalarOrAlike(b, call.operand(2), x)}), b, Min);
}

Array importConvert(const Call& call, Builder& b) {
  const TensorType& type = call.resultType();
  return converted(b, alikeOperands(call, b, 1).front(), type.element, type.isComplex);
}

Array importComplex(const Call& call, Builder& b) {
  call.requireOperands(2);
  const Arrays parts = withOneShape(b, {call.real(0), call.real(1)});
  TypeRule::requireElement(parts[1].real, parts[0].element());
  return {parts[0].real, parts[1].real};
}

Array importReal(const Call& call, Builder& /*b*/) {
  return call.operand(0).real;
}

Array importImaginary(const Call& call, Builder& b) {
  const Array& x = call.operand(0);
  return x.isComplex() ? x.imaginary : zeros(b, {x.element()}, x.shape());
}

Array importConjugate(const Call& call, Builder& b) {
  const Array& x = call.operand(0);
  return x.isComplex() ? Array(x.real, -Term(b, x.imaginary)) : x;
}

/// chlo.broadcast_add and its kin: the plain operation, on operands that broadcast as in NumPy.
Arrays importBroadcasting(const Call& call, Builder& b) {
  Arrays operands = call.operands();
  int rank = call.operand(0).rank();
  for (const Array& operand : operands) rank = std::max(rank, operand.rank());
  Shape shape(rank, 1);
  for (Array& operand : operands) {
    std::vector<int> axes = call.axes("broadcast_dimensions", rank);
    if (axes.empty() || operand.rank() == rank) axes = axisRange(rank - operand.rank(), rank);
    operand = eachPart(operand, [&](Value part) { return placeAxes(b, part, axes, rank); });
    for (int axis = 0; axis < rank; ++axis)
      shape[axis] = broadcastOf(shape[axis], operand.dim(axis));
  }
  for (Array& operand : operands) {
    operand = eachPart(operand, [&](Value part) { return broadcastTo(b, part, shape); });
  }
  const std::string name = call.operation().name.substr(std::string_view("chlo.broadcast_").size());
  const OperationEntry* plain = findOperation("stablehlo." + name);
  return (plain != nullptr ? plain : findOperation("chlo." + name))->import(call.with(operands), b);
}

}  // namespace

Term compared(std::string_view direction, Term x, Term y) {
  if (direction == "EQ") return equals(x, y);
  if (direction == "LT") return x < y;
  if (direction == "LE") return x <= y;
  if (direction == "GT") return x > y;
  if (direction == "GE") return x >= y;
  if (direction != "NE") fail("there is no comparison \"{}\"", direction);
  return x.value() == y.value() && isFloat(x.element()) ? x.apply(IsNan) : equals(x, y).apply(Not);
}

OperationTable elementwiseOperations() {
  return {
      {"@mhlo.erf", importFunction<Erf>},
      {"@mhlo.tan", importFunction<Tan>},
      {"chlo.acos", importFunction<Acos>},
      {"chlo.acosh", importFunction<Acosh>},
      {"chlo.asin", importFunction<Asin>},
      {"chlo.asinh", importFunction<Asinh>},
      {"chlo.atan", importFunction<Atan>},
      {"chlo.atanh", importFunction<Atanh>},
      {"chlo.broadcast_add", importBroadcasting},
      {"chlo.broadcast_and", importBroadcasting},
      {"chlo.broadcast_atan2", importBroadcasting},
      {"chlo.broadcast_compare", importBroadcasting},
      {"chlo.broadcast_complex", importBroadcasting},
      {"chlo.broadcast_divide", importBroadcasting},
      {"chlo.broadcast_maximum", importBroadcasting},
      {"chlo.broadcast_minimum", importBroadcasting},
      {"chlo.broadcast_multiply", importBroadcasting},
      {"chlo.broadcast_next_after", importBroadcasting},
      {"chlo.broadcast_or", importBroadcasting},
      {"chlo.broadcast_polygamma", importBroadcasting},
      {"chlo.broadcast_power", importBroadcasting},
      {"chlo.broadcast_remainder", importBroadcasting},
      {"chlo.broadcast_select", importBroadcasting},
      {"chlo.broadcast_shift_left", importBroadcasting},
      {"chlo.broadcast_shift_right_arithmetic", importBroadcasting},
      {"chlo.broadcast_shift_right_logical", importBroadcasting},
      {"chlo.broadcast_subtract", importBroadcasting},
      {"chlo.broadcast_xor", importBroadcasting},
      {"chlo.broadcast_zeta", importBroadcasting},
      {"chlo.conj", importConjugate},
      {"chlo.cosh", importFunction<Cosh>},
      {"chlo.erf", importFunction<Erf>},
      {"chlo.erf_inv", importFunction<ErfInv>},
      {"chlo.erfc", importFunction<Erfc>},
      {"chlo.is_inf", importIsInfinite},
      {"chlo.is_neg_inf", importIsNegativeInfinity},
      {"chlo.is_pos_inf", importIsPositiveInfinity},
      {"chlo.sinh", importFunction<Sinh>},
      {"chlo.square", importSquare},
      {"chlo.tan", importFunction<Tan>},
      {"stablehlo.abs", importFunction<Abs>},
      {"stablehlo.add", importFunction<Add>},
      {"stablehlo.and", importFunction<And>},
      {"stablehlo.atan2", importFunction<Atan2>},
      {"stablehlo.cbrt", importFunction<Cbrt>},
      {"stablehlo.ceil", importFunction<Ceil>},
      {"stablehlo.clamp", importClamp},
      {"stablehlo.compare", importCompare},
      {"stablehlo.complex", importComplex},
      {"stablehlo.convert", importConvert},
      {"stablehlo.cosine", importFunction<Cos>},
      {"stablehlo.count_leading_zeros", importFunction<LeadingZeros>},
      {"stablehlo.divide", importFunction<Divide>},
      {"stablehlo.exponential", importFunction<Exp>},
      {"stablehlo.exponential_minus_one", importFunction<Expm1>},
      {"stablehlo.floor", importFunction<Floor>},
      {"stablehlo.imag", importImaginary},
      {"stablehlo.is_finite", importIsFinite},
      {"stablehlo.log", importFunction<Log>},
      {"stablehlo.log_plus_one", importFunction<Log1p>},
      {"stablehlo.logistic", importFunction<Sigmoid>},
      {"stablehlo.maximum", importFunction<Max>},
      {"stablehlo.minimum", importFunction<Min>},
      {"stablehlo.multiply", importFunction<Multiply>},
      {"stablehlo.negate", importFunction<Negate>},
      {"stablehlo.not", importFunction<Not>},
      {"stablehlo.or", importFunction<Or>},
      {"stablehlo.popcnt", importFunction<PopulationCount>},
      {"stablehlo.power", importFunction<Power>},
      {"stablehlo.real", importReal},
      {"stablehlo.remainder", importFunction<Remainder>},
      {"stablehlo.round_nearest_afz", importRoundAwayFromZero},
      {"stablehlo.round_nearest_even", importFunction<Round>},
      {"stablehlo.rsqrt", importReciprocalRoot},
      {"stablehlo.select", importSelect},
      {"stablehlo.shift_left", importFunction<ShiftLeft>},
      {"stablehlo.shift_right_arithmetic", importFunction<ShiftRightArithmetic>},
      {"stablehlo.shift_right_logical", importFunction<ShiftRight>},
      {"stablehlo.sign", importFunction<Sign>},
      {"stablehlo.sine", importFunction<Sin>},
      {"stablehlo.sqrt", importFunction<Sqrt>},
      {"stablehlo.subtract", importFunction<Subtract>},
      {"stablehlo.tan", importFunction<Tan>},
      {"stablehlo.tanh", importFunction<Tanh>},
      {"stablehlo.xor", importFunction<Xor>},
  };
}

}  // namespace rlx::compiler::stablehlo
