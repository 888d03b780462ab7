#include "compiler/codegen/nest/scalar_rules.h"

#include <bit>
#include <cmath>
#include <limits>

#include "compiler/codegen/nest/math.h"
#include "kernels/math_constants.h"

namespace rlx::compiler::codegen {
namespace {

using enum ElementType;

ElementType unsignedLike(ElementType element) {
  switch (elementSize(element)) {
    case 1: return Uint8;
    case 2: return Uint16;
    case 4: return Uint32;
    default: return Uint64;
  }
}

bool isNarrowFloat(ElementType element) {
  return element == Float16 || element == Bfloat16;
}

Ref widened(Ref x) {
  if (x.element() == Bfloat16) return bitcast(convert(bitcast(x, Uint16), Uint32) << 16, Float32);
  return x.element() == Float16 ? convert(x, Float32) : x;
}

/// A float32 that rounds to a narrower type as x does: toward zero, with the last bit set if any
/// was lost.
Ref roundedToOdd(Ref x) {
  const Ref near = convert(x, Float32);
  const Ref size = absolute(x);
  const Ref back = absolute(convert(near, Float64));
  const Ref grew = size < back;
  const Ref truncated = bitcast(near, Uint32) - convert(grew, Uint32);
  const Ref shrank = back < size;
  return bitcast(truncated | convert(grew | shrank, Uint32), Float32);
}

/// Likewise a float64, for a 64-bit integer.
Ref withStickyBit(Ref x) {
  constexpr int64_t kLowBits = 0x7FF;
  const Ref plain = convert(x, Float64);
  const Ref low = x & kLowBits;
  const Ref sticky = convert((x - low) | ((low + kLowBits) & (kLowBits + 1)), Float64);
  return choose(absolute(plain) < 0x1p53, plain, sticky);
}

Ref narrowed(Ref x, ElementType element) {
  if (!isFloat(x.element()) && elementSize(x.element()) > 2) {
    x = elementSize(x.element()) == 8 ? withStickyBit(x) : convert(x, Float64);
  }
  x = x.element() == Float64 ? roundedToOdd(x) : convert(x, Float32);
  if (element == Float16) return convert(x, Float16);
  const Ref bits = bitcast(x, Uint32);
  const Ref upper = bits >> 16;
  const Ref rounded = (bits + ((upper & 1) + 0x7FFF)) >> 16;
  const Ref quiet = upper | 0x40;
  return bitcast(convert(choose(isNan(x), quiet, rounded), Uint16), Bfloat16);
}

Ref truncatedAndSaturated(Ref x, ElementType element) {
  const int digits = traitsOf(element).bits - (isSignedInteger(element) ? 1 : 0);
  const double end = std::ldexp(1.0, digits);
  const auto highest = static_cast<int64_t>(~uint64_t{0} >> (64 - digits));
  const Ref bounded = greater(x, isSignedInteger(element) ? -end : 0);
  const Ref number = choose(isNan(x), 0, bounded);
  const Ref converted = convert(number, element);
  return choose(number < end, converted, highest);
}

Ref withNanOf(Ref fresh, Ref extreme) {
  if (!isFloat(fresh.element())) return extreme;
  // All ones are a NaN.
  const ElementType bits = unsignedLike(fresh.element());
  const Ref mask = -convert(isNan(fresh), bits);
  return bitcast(bitcast(extreme, bits) | mask, fresh.element());
}

Ref withSignOfDivisor(Ref remainder, Ref divisor) {
  const Ref isNegative = remainder < 0;
  const Ref differs = isNegative ^ (divisor < 0);
  const Ref moves = differs & ~equals(remainder, 0);
  return choose(moves, remainder + divisor, remainder);
}

Ref divideIntegers(KernelWriter& writer, Function function, Ref a, Ref b) {
  writer.faultIf(equals(b, 0), "integer division by zero");
  const Operation operation =
      function == Function::Divide ? Operation::Divide : Operation::Remainder;
  if (!isSignedInteger(a.element())) return lanewise(operation, {a, b});
  // The CPU traps on the most negative number over -1.
  const Ref negates = equals(b, -1);
  const Ref result = lanewise(operation, {a, choose(negates, 1, b)});
  if (function == Function::Divide) return choose(negates, -result, result);
  return function == Function::Modulo ? withSignOfDivisor(result, b) : result;
}

Ref shift(Function function, Ref a, Ref b) {
  const int width = traitsOf(a.element()).bits;
  const Ref count = bitcast(b, unsignedLike(b.element()));
  if (function == Function::ShiftRightArithmetic && isSignedInteger(a.element())) {
    return a >> bitcast(lesser(count, width - 1), a.element());
  }
  const Ref bits = bitcast(a, count.element());
  const Ref moved = function == Function::ShiftLeft ? bits << count : bits >> count;
  return bitcast(choose(count < width, moved, 0), a.element());
}

Ref wholePower(Ref x, int64_t exponent) {
  if (exponent == 1) return x;
  const Ref root = wholePower(x, exponent / 2);
  return exponent % 2 == 0 ? root * root : root * root * x;
}

/// Unlike a root, it is positive for -0 and for minus infinity.
Ref halfPower(Ref x) {
  const Ref root = lanewise(Operation::Sqrt, {x});
  return absolute(choose(equals(x, -std::numeric_limits<double>::infinity()), x, root));
}

Ref floatPower(KernelWriter& writer, Ref x, Ref y) {
  if (const std::optional<int64_t> bits = y.known()) {
    const double exponent = y.element() == Float32
                                ? std::bit_cast<float>(static_cast<uint32_t>(*bits))
                                : std::bit_cast<double>(*bits);
    if (exponent >= 1 && exponent <= fit::kMostMultipliedPower &&
        exponent == std::floor(exponent)) {
      return wholePower(x, static_cast<int64_t>(exponent));
    }
    if (exponent == 0.5) return halfPower(x);
    if (exponent == -0.5) return 1 / halfPower(x);
    if (exponent == -1 || exponent == -2) return wholePower(1 / x, -static_cast<int64_t>(exponent));
    if (std::fabs(exponent) == 1.5) {
      const Ref root = halfPower(x);
      return exponent > 0 ? root * absolute(x) : 1 / root / absolute(x);
    }
  }
  return transcendental(writer, Function::Power, {x, y});
}

Ref integerPower(KernelWriter& writer, Ref x, Ref y) {
  if (y.known() > 0) return wholePower(x, *y.known());
  const ElementType wide = computeTypeOf(x.element());
  return convert(writer.callFunction(Function::Power, {convert(x, wide), convert(y, wide)}),
                 x.element());
}

Ref signOf(Ref x) {
  if (isUnsignedInteger(x.element())) return lesser(x, 1);
  if (isSignedInteger(x.element())) return greater(lesser(x, 1), -1);
  const Ref unit = lanewise(Operation::CopySign, {1, x});
  return choose(absolute(x) > 0, unit, x);
}

/// The operands are not narrow floats.
Ref compute(KernelWriter& writer, Function function, const Refs& operands) {
  using enum Function;
  const Ref a = operands.front();
  const Ref b = operands.back();
  const bool isReal = isFloat(a.element());
  switch (function) {
    case Add: return a + b;
    case Subtract: return a - b;
    case Multiply: return a * b;
    case Divide: return isReal ? a / b : divideIntegers(writer, function, a, b);
    case Remainder:
    case Modulo:
      if (isReal) break;
      return divideIntegers(writer, function, a, b);
    case Power: return isReal ? floatPower(writer, a, b) : integerPower(writer, a, b);
    case Min: return minimumOf(a, b);
    case Max: return maximumOf(a, b);
    case Negate: return -a;
    case Abs: return absolute(a);
    case Sign: return signOf(a);
    case Equal: return equals(a, b);
    case Less: return a < b;
    case LessOrEqual: return a <= b;
    case IsNan: return isNan(a);
    case And: return a & b;
    case Or: return a | b;
    case Xor: return a ^ b;
    case Not: return ~a;
    case ShiftLeft:
    case ShiftRight:
    case ShiftRightArithmetic: return shift(function, a, b);
    case Floor: return lanewise(Operation::Floor, {a});
    case Ceil: return lanewise(Operation::Ceil, {a});
    case Round: return lanewise(Operation::Round, {a});
    case Sqrt: return lanewise(Operation::Sqrt, {a});
    case Fma: return multiplyAdd(a, operands[1], b);
    case LeadingZeros: return lanewise(Operation::LeadingZeros, {a});
    case PopulationCount: return lanewise(Operation::PopulationCount, {a});
    default: break;
  }
  return transcendental(writer, function, operands);
}

}  // namespace

Ref castTo(Ref x, ElementType element) {
  if (x.element() == element) return x;
  x = widened(x);
  if (element == Bool) return ~equals(x, 0);
  if (isNarrowFloat(element)) return narrowed(x, element);
  if (isFloat(x.element()) && isInteger(element)) return truncatedAndSaturated(x, element);
  return convert(x, element);
}

Ref minimumOf(Ref fresh, Ref running) {
  return withNanOf(fresh, lesser(fresh, running));
}

Ref maximumOf(Ref fresh, Ref running) {
  return withNanOf(fresh, greater(fresh, running));
}

Ref evaluate(KernelWriter& writer, Function function, ElementType result, Refs operands) {
  if (traitsOf(function).signature == Signature::Convert) return castTo(operands.front(), result);
  if (function == Function::Select) return choose(operands[0], operands[1], operands[2]);
  for (Ref& operand : operands) operand = widened(operand);
  return castTo(compute(writer, function, operands), result);
}

Refs evaluate(KernelWriter& writer, const Program& program, Refs inputs) {
  Refs values = std::move(inputs);
  for (const auto& [function, type, positions, bits] : program.instructions) {
    Refs operands;
    for (int index = 0; index < traitsOf(function).arity; ++index) {
      operands.push_back(values[positions[index]]);
    }
    values.push_back(function == Function::Constant
                         ? writer.constant(type, static_cast<int64_t>(bits))
                         : evaluate(writer, function, type, operands));
  }
  Refs outputs;
  for (const uint16_t output : program.outputs) outputs.push_back(values[output]);
  return outputs;
}

int costOf(const Program& program) {
  using enum Function;
  int cost = 0;
  for (const Instruction& instruction : program.instructions) {
    const Function function = instruction.function;
    if (function >= Exp && function <= ErfInv) {
      cost += 24;
    } else if (function == Sqrt || (function >= Divide && function <= Power)) {
      cost += 6;
    } else if (function != Constant) {
      cost += isNarrowFloat(instruction.type) ? 4 : 1;
    }
  }
  return cost;
}

}  // namespace rlx::compiler::codegen
