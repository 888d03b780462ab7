// The operations that take the bits of numbers apart.

#include "compiler/stablehlo/operations/bits.h"

#include <array>
#include <limits>

#include "compiler/ir/float16.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"
#include "compiler/stablehlo/registry.h"

namespace rlx::compiler::stablehlo {
namespace {

using enum ElementType;

int widthOf(ElementType element) {
  return element == Bool ? 1 : traitsOf(element).bits;
}

uint64_t lowBits(int count) {
  return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1;
}

/// A wider type's number is a last axis of narrower ones, the lowest bits first.
Value reinterpreted(Builder& b, Value x, ElementType element) {
  const int from = widthOf(x.element());
  const int to = widthOf(element);
  if (from == to) return b.add(Bitcast{element}, {x});
  const ElementType wide = integerType(std::max(from, to), false);
  const Term bits = from == 1 ? Term(b, x).as(wide) : bitsOf({b, x}, false).as(wide);
  const int count = std::max(from, to) / std::min(from, to);
  const Term shifts = positions(b, count, wide) * std::min(from, to);
  if (from > to) {
    const Term pieces = applied(Function::ShiftRight, {b, unsqueeze(b, bits, -1)}, shifts);
    return to == 1 ? (pieces & 1).as(Bool) : withBits(pieces.as(integerType(to, false)), element);
  }
  b.require(isEqual(x.dim(-1), count), "its last extent is {}, but must be {}", {x.dim(-1), count});
  const Value sum = reduce(b, applied(Function::ShiftLeft, bits, shifts), Reduction::Sum, {-1});
  return withBits({b, squeeze(b, sum, -1)}, element);
}

Array importBitcast(const Call& call, Builder& b) {
  const TensorType& type = call.resultType();
  const Array& x = call.operand(0);
  if (x.isComplex() != type.isComplex)
    fail("it can't turn a complex type into a real one, or back");
  const Value result = reinterpreted(b, interleaved(b, x), type.element);
  return type.isComplex ? deinterleaved(b, result) : result;
}

int mantissaWidthOf(ElementType element) {
  switch (element) {
    case Float64: return 52;
    case Float32: return 23;
    case Float16: return 10;
    default: return 7;
  }
}

/// Rounds to nearest, ties to even. What the exponent can't hold becomes infinite, or zero.
Term withPrecision(Term x, int64_t exponentWidth, int64_t mantissaWidth) {
  const int width = widthOf(x.element());
  const int ownMantissa = mantissaWidthOf(x.element());
  const int ownExponent = width - 1 - ownMantissa;
  if (exponentWidth >= ownExponent && mantissaWidth >= ownMantissa) return x;
  const Term original = bitsOf(x, false);
  const auto number = [&](uint64_t pattern) { return integerLike(original, pattern); };
  Term bits = original;
  if (mantissaWidth < ownMantissa) {
    const auto dropped = static_cast<int>(ownMantissa - mantissaWidth);
    const Term lastKept = applied(Function::ShiftRight, bits, dropped) & 1;
    bits = (bits + lastKept + number(lowBits(dropped - 1))) & number(~lowBits(dropped));
  }
  if (exponentWidth < ownExponent) {
    const uint64_t ownBias = lowBits(ownExponent - 1);
    const uint64_t bias = lowBits(static_cast<int>(exponentWidth) - 1);
    const Term infinity = number(lowBits(ownExponent) << ownMantissa);
    const Term exponent = bits & infinity;
    const Term sign = bits & number(~lowBits(width - 1));
    bits = choose(exponent > number((ownBias + bias) << ownMantissa), sign | infinity,
                  choose(exponent <= number((ownBias - bias) << ownMantissa), sign, bits));
  }
  // Bits have no gradient, so x itself is moved by the difference, which is exact.
  const Term rounded = withBits(bits, x.element());
  const Term change = rounded - withBits(original, x.element());
  const Term isMoved = (rounded.apply(Function::Abs) > 0) &
                       (rounded.apply(Function::Abs) < std::numeric_limits<double>::infinity());
  return choose(x.apply(Function::IsNan) | equals(bits, original), x,
                choose(isMoved, x + change, rounded));
}

Array importReducePrecision(const Call& call, Builder& b) {
  const Value given = call.real(0);
  const ElementType element = given.element();
  const int64_t exponentWidth = call.integer("exponent_bits");
  const int64_t mantissaWidth = call.integer("mantissa_bits");
  if (!isFloat(element) || exponentWidth < 1 || mantissaWidth < 0) {
    fail("it takes floats, and at least one bit of exponent");
  }
  const Value x = widthOf(element) < 16 ? cast(b, given, Float32) : roundedCast(b, given, element);
  return cast(b, withPrecision({b, x}, exponentWidth, mantissaWidth), element);
}

/// The upper half of the whole product, from those of the operands' halves.
Array importMultiplyHigh(const Call& call, Builder& b) {
  call.requireOperands(2);
  const Arrays operands = withOneShape(b, {call.real(0), call.real(1)});
  const ElementType element = operands[0].element();
  if (!isInteger(element)) fail("it takes integers, not {}", nameOf(element));
  const int half = widthOf(element) / 2;
  const auto high = [&](Term x) { return applied(Function::ShiftRight, x, half); };
  const auto low = [&](Term x) { return x & integerLike(x, lowBits(half)); };
  const Term x = bitsOf({b, operands[0].real}, false);
  const Term y = bitsOf({b, operands[1].real}, false);
  const Term middle = high(x) * low(y) + high(low(x) * low(y));
  Term upper = high(x) * high(y) + high(middle) + high(low(x) * high(y) + low(middle));
  if (isSignedInteger(element)) {
    upper = upper - choose(hasSignBit(x), y, 0) - choose(hasSignBit(y), x, 0);
  }
  return withBits(upper, element).value();
}

Array importNextAfter(const Call& call, Builder& b) {
  call.requireOperands(2);
  const Arrays operands = withOneShape(b, {call.real(0), call.real(1)});
  const Term x(b, operands[0].real);
  const Term goal(b, operands[1].real);
  const Term bits = bitsOf(x, false);
  const Term sign = integerLike(bits, ~lowBits(widthOf(x.element()) - 1));
  const Term grows = equals(x < goal, x > 0);
  const Term least = (bitsOf(goal, false) & sign) | 1;
  const Term next = choose(equals(x, 0), least, choose(grows, bits + 1, bits - 1));
  const Term isNan = x.apply(Function::IsNan) | goal.apply(Function::IsNan);
  return choose(isNan, x + goal, choose(equals(x, goal), goal, withBits(next, x.element())))
      .value();
}

}  // namespace

ElementType integerType(int bits, bool isSigned) {
  for (const ElementType element : isSigned
                                       ? std::array{Int2, Int4, Int8, Int16, Int32, Int64}
                                       : std::array{Uint2, Uint4, Uint8, Uint16, Uint32, Uint64}) {
    if (traitsOf(element).bits == bits) return element;
  }
  fail("there is no integer type of {} bits", bits);
}

Term bitsOf(Term x, bool isSigned) {
  return withBits(x, integerType(widthOf(x.element()), isSigned));
}

Term withBits(Term bits, ElementType element) {
  return {bits.builder(), bits.builder().add(Bitcast{element}, {bits})};
}

Term hasSignBit(Term x) {
  return bitsOf(x, true) < 0;
}

Term totalOrderKey(Term x) {
  const Term bits = bitsOf(x, true);
  const Term magnitude = integerLike(bits, lowBits(widthOf(x.element()) - 1));
  return choose(bits < 0, applied(Function::Xor, bits, magnitude), bits);
}

Term applied(Function function, Term x, Operand y) {
  return {x.builder(), applyFunction(x.builder(), function, {x, y.beside(x)})};
}

Term integerLike(Term like, uint64_t pattern) {
  pattern &= lowBits(widthOf(like.element()));
  return {like.builder(), constant(like.builder(), Tensor::copyOf(like.element(), {}, &pattern))};
}

OperationTable bitOperations() {
  return {
      {"chlo.mulhi", importMultiplyHigh},
      {"chlo.next_after", importNextAfter},
      {"stablehlo.bitcast_convert", importBitcast},
      {"stablehlo.reduce_precision", importReducePrecision},
  };
}

}  // namespace rlx::compiler::stablehlo
