// The steps that are built once, for every instruction set.
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>
#include <type_traits>
#include <utility>

#include "kernels/cpu/elementwise/step.h"

namespace rlx::cpu {
namespace {
using enum Function;

/// Reads as bytes, because a register holds values of several types in turn.
template <typename T>
class Reader {
 public:
  Reader(const Location& location, const Frame& frame)
      : data_(location.in<const T>(frame)), mask_(location.varies(frame) ? -1 : 0) {}

  T operator[](int64_t index) const {
    T value;
    std::memcpy(&value, data_ + (index & mask_), sizeof(T));
    return value;
  }

 private:
  const T* data_;
  int64_t mask_;
};

template <typename Body, typename... Operands>
[[gnu::always_inline]] inline void applyToEach(std::byte* results, int64_t count, const Body& body,
                                               Reader<Operands>... operands) {
  const auto apply = [&](int64_t index) {
    const auto result = body(operands[index]...);
    std::memcpy(results + index * sizeof(result), &result, sizeof(result));
  };
  // Loop counters and conditions are single elements, and then nothing else need be set up.
  if (count == 1) return apply(0);
  for (int64_t index = 0; index < count; ++index) apply(index);
}

/// A step that applies a lambda without captures to operands of the given types.
template <typename... Operands, typename Body>
StepFunction stepOf(Body) {
  return [](const Step& step, Frame& frame, int64_t count) {
    [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      applyToEach(step.result.in<std::byte>(frame), count, Body(),
                  Reader<Operands>(step.operands[kIndex], frame)...);
    }(std::index_sequence_for<Operands...>());
  };
}

template <typename T>
StepFunction selectStep() {
  return stepOf<uint8_t, T, T>([](uint8_t condition, T a, T b) { return condition != 0 ? a : b; });
}

template <typename T>
StepFunction findComparison(Function function) {
  switch (function) {
    case Equal: return stepOf<T, T>([](T a, T b) { return a == b; });
    case Less: return stepOf<T, T>([](T a, T b) { return a < b; });
    case LessOrEqual: return stepOf<T, T>([](T a, T b) { return a <= b; });
    case Min: return stepOf<T, T>([](T a, T b) { return a < b || std::isnan(a) ? a : b; });
    case Max: return stepOf<T, T>([](T a, T b) { return a > b || std::isnan(a) ? a : b; });
    default: return nullptr;
  }
}

template <typename T>
T withSignOfDivisor(T remainder, T divisor) {
  return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
}

template <typename T, Function kFunction>
void divisionStep(const Step& step, Frame& frame, int64_t count) {
  const auto divide = [&](T a, T b) -> T {
    if (b == 0) {
      frame.dividedByZero = true;
      return 0;
    }
    if constexpr (std::is_signed_v<T>) {
      // The CPU traps on the most negative number over -1.
      if (b == -1) return kFunction == Divide ? static_cast<T>(0 - static_cast<uint64_t>(a)) : 0;
      if (kFunction == Modulo) return withSignOfDivisor(a % b, b);
    }
    return kFunction == Divide ? a / b : a % b;
  };
  applyToEach(step.result.in<std::byte>(frame), count, divide, Reader<T>(step.operands[0], frame),
              Reader<T>(step.operands[1], frame));
}

uint64_t wrappingPower(uint64_t base, uint64_t exponent) {
  uint64_t result = 1;
  for (; exponent != 0; exponent /= 2, base *= base) {
    if (exponent % 2 != 0) result *= base;
  }
  return result;
}

StepFunction findUnsignedStep(Function function) {
  using T = uint64_t;
  constexpr T kWidth = 64;
  switch (function) {
    case Add: return stepOf<T, T>([](T a, T b) { return a + b; });
    case Subtract: return stepOf<T, T>([](T a, T b) { return a - b; });
    case Multiply: return stepOf<T, T>([](T a, T b) { return a * b; });
    case Divide: return divisionStep<T, Divide>;
    case Remainder:
    case Modulo: return divisionStep<T, Remainder>;
    case Power: return stepOf<T, T>([](T a, T b) { return wrappingPower(a, b); });
    case Negate: return stepOf<T>([](T x) { return 0 - x; });
    case Abs: return stepOf<T>([](T x) { return x; });
    case Sign: return stepOf<T>([](T x) -> T { return x != 0 ? 1 : 0; });
    case And: return stepOf<T, T>([](T a, T b) { return a & b; });
    case Or: return stepOf<T, T>([](T a, T b) { return a | b; });
    case Xor: return stepOf<T, T>([](T a, T b) { return a ^ b; });
    case Not: return stepOf<T>([](T x) { return ~x; });
    case ShiftLeft: return stepOf<T, T>([](T a, T b) { return b < kWidth ? a << b : 0; });
    case ShiftRight:
    case ShiftRightArithmetic:
      return stepOf<T, T>([](T a, T b) { return b < kWidth ? a >> b : 0; });
    case LeadingZeros: return stepOf<T>([](T x) -> T { return std::countl_zero(x); });
    case PopulationCount: return stepOf<T>([](T x) -> T { return std::popcount(x); });
    default: return findComparison<T>(function);
  }
}

/// Where the sign doesn't matter the unsigned step is used, since that wraps.
StepFunction findSignedStep(Function function) {
  using T = int64_t;
  switch (function) {
    case Divide: return divisionStep<T, Divide>;
    case Remainder: return divisionStep<T, Remainder>;
    case Modulo: return divisionStep<T, Modulo>;
    case Power:
      return stepOf<T, T>([](T a, T b) {
        const bool truncatesToZero = b < 0 && a != 1 && a != -1;
        return truncatesToZero ? 0 : wrappingPower(a, b);
      });
    case Abs:
      return stepOf<T>([](T x) {
        const auto bits = static_cast<uint64_t>(x);
        return x < 0 ? 0 - bits : bits;
      });
    case Sign: return stepOf<T>([](T x) { return std::clamp<T>(x, -1, 1); });
    case ShiftRightArithmetic:
      return stepOf<T, uint64_t>([](T a, uint64_t b) { return a >> std::min<uint64_t>(b, 63); });
    default: break;
  }
  const StepFunction comparison = findComparison<T>(function);
  return comparison != nullptr ? comparison : findUnsignedStep(function);
}

double sigmoid(double x) {
  const double small = std::exp(-std::fabs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

double geluTanh(double x) {
  constexpr double kScale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * sigmoid(kScale * (x + 0.044715 * x * x * x));
}

/// Winitzki's formula is good to 2e-3, and each of Halley's steps then triples the digits.
double inverseErf(double x) {
  const double size = std::fabs(x);
  if (size == 1) return x * std::numeric_limits<double>::infinity();
  constexpr double kShape = 0.147;
  const double logarithm = std::log1p(-size) + std::log1p(size);
  const double middle = 2 * std::numbers::inv_pi / kShape + logarithm / 2;
  const double spread = std::fabs(logarithm) / kShape;
  double y = std::sqrt(spread / (std::sqrt(middle * middle + spread) + middle));
  for (int round = 0; round < 3; ++round) {
    // Near 1, only the complement has the digits that tell one y from the next.
    const double excess = size < 0.5 ? std::erf(y) - size : (1 - size) - std::erfc(y);
    const double step = excess / (2 * std::numbers::inv_sqrtpi * std::exp(-y * y));
    y -= step / (1 + y * step);
  }
  return std::copysign(y, x);
}

StepFunction findDoubleStep(Function function) {
  using T = double;
  switch (function) {
    case Add: return stepOf<T, T>([](T a, T b) { return a + b; });
    case Subtract: return stepOf<T, T>([](T a, T b) { return a - b; });
    case Multiply: return stepOf<T, T>([](T a, T b) { return a * b; });
    case Divide: return stepOf<T, T>([](T a, T b) { return a / b; });
    case Remainder: return stepOf<T, T>([](T a, T b) { return std::fmod(a, b); });
    case Modulo:
      return stepOf<T, T>(
          [](T a, T b) { return std::copysign(withSignOfDivisor(std::fmod(a, b), b), b); });
    case Power: return stepOf<T, T>([](T a, T b) { return std::pow(a, b); });
    case Negate: return stepOf<T>([](T x) { return -x; });
    case Abs: return stepOf<T>([](T x) { return std::fabs(x); });
    case Sign: return stepOf<T>([](T x) { return std::fabs(x) > 0 ? std::copysign(1.0, x) : x; });
    case IsNan: return stepOf<T>([](T x) { return std::isnan(x); });
    case Floor: return stepOf<T>([](T x) { return std::floor(x); });
    case Ceil: return stepOf<T>([](T x) { return std::ceil(x); });
    case Round: return stepOf<T>([](T x) { return std::nearbyint(x); });
    case Sqrt: return stepOf<T>([](T x) { return std::sqrt(x); });
    case Exp: return stepOf<T>([](T x) { return std::exp(x); });
    case Expm1: return stepOf<T>([](T x) { return std::expm1(x); });
    case Log: return stepOf<T>([](T x) { return std::log(x); });
    case Log1p: return stepOf<T>([](T x) { return std::log1p(x); });
    case Sin: return stepOf<T>([](T x) { return std::sin(x); });
    case Cos: return stepOf<T>([](T x) { return std::cos(x); });
    case Tan: return stepOf<T>([](T x) { return std::tan(x); });
    case Asin: return stepOf<T>([](T x) { return std::asin(x); });
    case Acos: return stepOf<T>([](T x) { return std::acos(x); });
    case Atan: return stepOf<T>([](T x) { return std::atan(x); });
    case Sinh: return stepOf<T>([](T x) { return std::sinh(x); });
    case Cosh: return stepOf<T>([](T x) { return std::cosh(x); });
    case Tanh: return stepOf<T>([](T x) { return std::tanh(x); });
    case Asinh: return stepOf<T>([](T x) { return std::asinh(x); });
    case Acosh: return stepOf<T>([](T x) { return std::acosh(x); });
    case Atanh: return stepOf<T>([](T x) { return std::atanh(x); });
    case Erf: return stepOf<T>([](T x) { return std::erf(x); });
    case Sigmoid: return stepOf<T>([](T x) { return sigmoid(x); });
    case Softplus:
      return stepOf<T>([](T x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::fabs(x))); });
    case Silu: return stepOf<T>([](T x) { return x * sigmoid(x); });
    case Gelu: return stepOf<T>([](T x) { return x / 2 * std::erfc(-x / std::numbers::sqrt2); });
    case GeluTanh: return stepOf<T>([](T x) { return geluTanh(x); });
    case Atan2: return stepOf<T, T>([](T y, T x) { return std::atan2(y, x); });
    case Hypot: return stepOf<T, T>([](T a, T b) { return std::hypot(a, b); });
    case Cbrt: return stepOf<T>([](T x) { return std::cbrt(x); });
    case Erfc: return stepOf<T>([](T x) { return std::erfc(x); });
    case ErfInv: return stepOf<T>([](T x) { return inverseErf(x); });
    case Fma: return stepOf<T, T, T>([](T a, T b, T c) { return std::fma(a, b, c); });
    default: return findComparison<T>(function);
  }
}

StepFunction findFloatStep(Function function) {
  using T = float;
  switch (function) {
    case Power: return stepOf<T, T>([](T a, T b) { return std::pow(a, b); });
    // By way of float64 it would round twice.
    case Fma: return stepOf<T, T, T>([](T a, T b, T c) { return std::fma(a, b, c); });
    default: return nullptr;
  }
}

}  // namespace

StepFunction findScalarStep(Function function, ElementType type) {
  if (function == Select) {
    switch (elementSize(type)) {
      case 1: return selectStep<uint8_t>();
      case 2: return selectStep<uint16_t>();
      case 4: return selectStep<uint32_t>();
      default: return selectStep<uint64_t>();
    }
  }
  switch (type) {
    case ElementType::Float64: return findDoubleStep(function);
    case ElementType::Int64: return findSignedStep(function);
    case ElementType::Uint64: return findUnsignedStep(function);
    case ElementType::Float32: return findFloatStep(function);
    default: return nullptr;
  }
}

void convertStep(const Step& step, Frame& frame, int64_t count) {
  const auto* source = step.operands[0].in<const std::byte>(frame);
  auto* target = step.result.in<std::byte>(frame);
  if (count <= kGroup || step.operands[0].varies(frame)) {
    step.converter(source, target, count);
    return;
  }
  for (int64_t at = 0; at < count; at += kGroup) {
    step.converter(source, target + at * step.resultSize, std::min(kGroup, count - at));
  }
}

}  // namespace rlx::cpu
