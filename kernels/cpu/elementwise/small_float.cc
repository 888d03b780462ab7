#include "kernels/cpu/elementwise/small_float.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace rlx::cpu {
namespace {

/// How a format spends the codes that IEEE 754 gives to infinities and NaN.
enum class Specials : uint8_t {
  Ieee,
  NanOnly,       ///< All ones is NaN.
  UnsignedZero,  ///< The code of -0 is NaN.
  None,
};

struct Format {
  int mantissaBits;
  int bias;
  uint32_t sign;
  uint32_t largest;  ///< The code of the largest finite number.
  Specials specials;
};

constexpr Format formatOf(ElementType type) {
  using enum ElementType;
  switch (type) {
    case Float16: return {10, 15, 0x8000, 0x7BFF, Specials::Ieee};
    case Bfloat16: return {7, 127, 0x8000, 0x7F7F, Specials::Ieee};
    case Float8E4m3fn: return {3, 7, 0x80, 0x7E, Specials::NanOnly};
    case Float8E4m3fnuz: return {3, 8, 0x80, 0x7F, Specials::UnsignedZero};
    case Float8E5m2: return {2, 15, 0x80, 0x7B, Specials::Ieee};
    case Float8E5m2fnuz: return {2, 16, 0x80, 0x7F, Specials::UnsignedZero};
    default: return {1, 1, 0x8, 0x7, Specials::None};  // Float4E2m1
  }
}

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr int kDoubleBias = 1023;
constexpr int kDoubleMantissaBits = 52;
constexpr int kE8m0Bias = 127;
constexpr uint32_t kE8m0Nan = 0xFF;

double powerOfTwo(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + kDoubleBias)
                               << kDoubleMantissaBits);
}

/// The floor of log2, for a positive number.
int exponentOf(double size) {
  return static_cast<int>(std::bit_cast<uint64_t>(size) >> kDoubleMantissaBits) - kDoubleBias;
}

uint32_t encodeE8m0(double size, Overflow overflow) {
  if (std::isnan(size)) return kE8m0Nan;
  const bool saturates = overflow == Overflow::Saturate;
  if (size > powerOfTwo(kE8m0Bias)) return saturates ? kE8m0Nan - 1 : kE8m0Nan;
  if (size < powerOfTwo(-kE8m0Bias)) return saturates ? 0 : kE8m0Nan;
  const int exponent = exponentOf(size);
  return exponent + kE8m0Bias + (size > powerOfTwo(exponent) ? 1 : 0);
}

uint32_t encodeNan(const Format& format, uint32_t sign) {
  switch (format.specials) {
    case Specials::Ieee: return sign | (format.largest + 1) | (1U << (format.mantissaBits - 1));
    case Specials::NanOnly: return sign | (format.largest + 1);
    case Specials::UnsignedZero: return format.sign;
    case Specials::None: break;
  }
  return sign ^ format.sign;  // The zero that `ml_dtypes`, and so ONNX's reference, picks.
}

}  // namespace

double decodeSmallFloat(ElementType type, uint32_t bits) {
  if (type == ElementType::Float8E8m0) {
    return bits == kE8m0Nan ? kNan : powerOfTwo(static_cast<int>(bits) - kE8m0Bias);
  }
  const Format format = formatOf(type);
  if (format.specials == Specials::UnsignedZero && bits == format.sign) return kNan;
  const uint32_t code = bits & (format.sign - 1);
  double size = kNan;
  if (code <= format.largest) {
    const int exponent = std::max(static_cast<int>(code >> format.mantissaBits), 1);
    const uint32_t units = code - ((exponent - 1) << format.mantissaBits);
    size = units * powerOfTwo(exponent - format.bias - format.mantissaBits);
  } else if (format.specials == Specials::Ieee && code == format.largest + 1) {
    size = std::numeric_limits<double>::infinity();
  }
  return (bits & format.sign) != 0 ? -size : size;
}

uint32_t encodeSmallFloat(ElementType type, double value, Overflow overflow) {
  if (type == ElementType::Float8E8m0) return encodeE8m0(std::fabs(value), overflow);
  const Format format = formatOf(type);
  const uint32_t sign = std::signbit(value) ? format.sign : 0;
  if (std::isnan(value)) return encodeNan(format, sign);

  // Counting in units of the last place makes denormals and a carry into the exponent ordinary.
  constexpr double kBeyondEveryFormat = 0x1p200;
  constexpr double kRounder = 0x1p52;
  const double size = std::min(std::fabs(value), kBeyondEveryFormat);
  const int exponent = std::max(exponentOf(size), 1 - format.bias);
  const double units = (size * powerOfTwo(format.mantissaBits - exponent) + kRounder) - kRounder;
  const uint32_t code =
      ((exponent + format.bias - 1) << format.mantissaBits) + static_cast<uint32_t>(units);
  if (code == 0 && format.specials == Specials::UnsignedZero) return 0;
  if (code <= format.largest) return sign | code;

  const bool saturates = overflow == Overflow::Saturate && elementSize(type) == 1;
  if (saturates || format.specials == Specials::None) return sign | format.largest;
  return format.specials == Specials::Ieee ? sign | (format.largest + 1) : encodeNan(format, sign);
}

}  // namespace rlx::cpu
