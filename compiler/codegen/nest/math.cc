#include "compiler/codegen/nest/math.h"

#include <array>
#include <limits>
#include <numbers>

#include "kernels/math_constants.h"

namespace rlx::compiler::codegen {
namespace {

using enum ElementType;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

struct Format {
  ElementType integer;
  int fractionBits;
  int bias;
  double rounder;
  double ln2High;
  double ln2Low;
  /// e^x is 0 below the first, and infinite at the second.
  double lowestExponent;
  double highestExponent;
  /// Within this, e^x and e^-x are normal numbers.
  double moderateExponent;
  /// Beyond this, 1 + e^-x rounds to 1.
  double negligibleExponent;
  double leastNormal;
};

constexpr Format kSingle = {Uint32, 23, 127, fit::kRounder, fit::kLn2High, fit::kLn2Low, -104,
                            89,     80, 20,  0x1p-126};
constexpr Format kDouble = {Uint64, 52,  1023, 0x1.8p52, 0x1.62e42fefa38p-1, 0x1.ef35793c7673p-45,
                            -746,   710, 700,  40,       0x1p-1022};

bool isSingle(Ref x) {
  return x.element() == Float32;
}

const Format& formatOf(Ref x) {
  return isSingle(x) ? kSingle : kDouble;
}

Ref literal(Ref like, double value) {
  return Argument(value).as(like.builder(), like.element());
}

Ref bitsOf(Ref x) {
  return bitcast(x, formatOf(x).integer);
}

Ref copySign(Argument size, Ref sign) {
  return lanewise(Operation::CopySign, {size, sign});
}

/// Every `stride`-th coefficient from `first` on, constant term first.
template <typename Coefficients>
Ref horner(Ref x, const Coefficients& coefficients, size_t first = 0, size_t stride = 1) {
  const Ref coefficient = literal(x, coefficients[first]);
  if (first + stride >= coefficients.size()) return coefficient;
  return multiplyAdd(horner(x, coefficients, first + stride, stride), x, coefficient);
}

/// The even and the odd terms apart, which halves the latency of a long polynomial.
template <typename Coefficients>
Ref splitHorner(Ref x, const Coefficients& coefficients) {
  const Ref square = x * x;
  const Ref even = horner(square, coefficients, 0, 2);
  return multiplyAdd(horner(square, coefficients, 1, 2), x, even);
}

/// sign^k / (first + k step)!, for each k.
template <size_t kCount>
constexpr std::array<double, kCount> inverseFactorials(int first, int step, double sign) {
  std::array<double, kCount> terms{};
  double factorial = 1;
  double power = 1;
  int reached = 1;
  for (size_t index = 0; index < kCount; ++index, power *= sign) {
    while (reached < first + static_cast<int>(index) * step) factorial *= ++reached;
    terms[index] = power / factorial;
  }
  return terms;
}

/// `common`, but for the lanes that are rare. `rare` runs only if there is one.
Ref exceptRarely(Ref common, Ref isRare, const std::function<Ref()>& rare) {
  const Variable result(common);
  common.builder().whenRarely(anyLane(isRare), [&] { result.set(choose(isRare, rare(), common)); });
  return result.get();
}

/// x = n ln 2 + r, with |r| <= ln 2 / 2.
struct Exponential {
  explicit Exponential(Ref x) : format(formatOf(x)) {
    const double rounder = format.rounder + format.bias;
    rounded = multiplyAdd(x, std::numbers::log2e, rounder);
    const Ref n = rounded - rounder;
    const Ref r = multiplyAdd(n, -format.ln2Low, multiplyAdd(n, -format.ln2High, x));
    const Ref tail =
        isSingle(x) ? horner(r, fit::kExponential) : splitHorner(r, inverseFactorials<12>(2, 1, 1));
    fraction = multiplyAdd(r * r, tail, r);
  }

  /// 2^n, where that is a normal number.
  Ref scale() const { return bitcast(bitsOf(rounded) << format.fractionBits, rounded.element()); }

  const Format& format;
  Ref rounded;   ///< The rounder, plus the bias, plus n.
  Ref fraction;  ///< e^r - 1.
};

Ref exponential(Ref x) {
  const Format& format = formatOf(x);
  // Lanes that vanish are set aside first, because an underflow costs some CPUs 100 cycles.
  const Ref vanishes = x < format.lowestExponent;
  const Exponential parts(lesser(format.highestExponent, choose(vanishes, 0, x)));
  // 2^n is applied in two halves, each a normal number even where the result is not.
  const Ref twiceBiased = bitsOf(parts.rounded) - bitsOf(literal(x, format.rounder - format.bias));
  const Ref half = twiceBiased >> 1;
  const Ref first = bitcast(half << format.fractionBits, x.element());
  const Ref second = bitcast((twiceBiased - half) << format.fractionBits, x.element());
  return choose(vanishes, 0, multiplyAdd(parts.fraction, first, first) * second);
}

Ref expm1OfModerate(Ref x) {
  const Exponential parts(x);
  const Ref scale = parts.scale();
  return multiplyAdd(parts.fraction, scale, scale - 1);
}

Ref exponentialMinusOne(Ref x) {
  const Format& format = formatOf(x);
  const Ref moderate = copySign(expm1OfModerate(greater(-format.negligibleExponent, x)), x);
  return exceptRarely(moderate, x > format.moderateExponent, [&] { return exponential(x); });
}

/// log(1 + f) - f, plus `small`.
Ref logarithmTail(Ref f, Ref small) {
  if (isSingle(f)) return multiplyAdd(f * f, horner(f, fit::kLogarithm), small);
  // log(1 + f) = 2 atanh(s) = f - f^2 / 2 + s (f^2 / 2 + 2 s^2 / 3 + 2 s^4 / 5 + ...)
  std::array<double, 10> series{};
  for (size_t index = 0; index < series.size(); ++index) series[index] = 2.0 / (2.0 * index + 3);
  const Ref s = f / (f + 2);
  const Ref square = s * s;
  const Ref halfSquare = f * f * 0.5;
  const Ref sum = multiplyAdd(splitHorner(square, series), square, halfSquare);
  return multiplyAdd(s, sum, small) - halfSquare;
}

Ref logarithm(Ref x) {
  const Format& format = formatOf(x);
  const auto unit = static_cast<double>(int64_t{1} << format.fractionBits);
  const Ref isDenormal = x < format.leastNormal;
  const Ref bits = bitsOf(choose(isDenormal, x * unit, x));
  // x = 2^n (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
  const Ref rootOfHalf = bitsOf(literal(x, std::numbers::sqrt2 / 2));
  const Ref one = bitsOf(literal(x, 1));
  const Ref biased = (bits + (one - rootOfHalf)) >> format.fractionBits;
  const Ref f = bitcast(bits + one - (biased << format.fractionBits), x.element()) - 1;
  const Ref exponent = bitcast(biased | bitsOf(literal(x, unit)), x.element());
  const double offset = unit + format.bias;
  const Ref n = exponent - choose(isDenormal, literal(x, offset + format.fractionBits), offset);
  const Ref result = multiplyAdd(n, format.ln2High, f + logarithmTail(f, n * format.ln2Low));
  const Ref outside = choose(equals(x, 0), literal(x, -kInfinity), kNan);
  const Ref inside = choose(equals(x, kInfinity), x, result);
  return choose(x > 0, inside, outside);
}

Ref logarithmOfOnePlus(Ref x) {
  const Ref sum = x + 1;
  // The first-order effect of rounding the sum. It is NaN where the sum is 0 or infinite.
  const Ref correction = (x - (sum - 1)) / sum;
  const Ref plain = logarithm(sum);
  return copySign(plain + choose(isNan(correction), 0, correction), x);
}

Ref hyperbolicTangent(Ref x) {
  const Ref size = lesser(formatOf(x).negligibleExponent / 2, absolute(x));
  const Ref grown = expm1OfModerate(size + size);
  return copySign(grown / (grown + 2), x);
}

/// factor / (1 + e^x).
Ref overOnePlusExponential(Ref factor, Ref x) {
  const Exponential parts(x);
  const Ref scale = parts.scale();
  return factor / multiplyAdd(parts.fraction, scale, scale + 1);
}

Ref timesSigmoid(Ref factor, Ref x) {
  const Ref moderate = overOnePlusExponential(factor, -x);
  return exceptRarely(moderate, absolute(x) > formatOf(x).moderateExponent,
                      [&] { return factor * exponential(lesser(0, x)); });
}

Ref softplus(Ref x) {
  const Ref curve = logarithmOfOnePlus(exponential(-absolute(x)));
  return greater(x, 0) + curve;
}

Ref errorFunction(Ref x) {
  const Ref size = lesser(4.2F, absolute(x));
  return copySign(expm1OfModerate(size * horner(size, fit::kLogErfc)), x);
}

Ref gelu(Ref x) {
  const Ref magnitude = absolute(x);
  const Ref size = choose(magnitude > 6, 0, magnitude);
  const Ref exponent = horner(size, fit::kNormalTail);
  const double rounder = kSingle.rounder + kSingle.bias;
  const Ref rounded = exponent + rounder;
  const Ref twoToR = horner(exponent - (rounded - rounder), fit::kPowerOfTwo);
  const Ref scaled = size * bitcast(bitsOf(rounded) << kSingle.fractionBits, Float32);
  const Ref negated = -scaled;
  return multiplyAdd(negated, twoToR, greater(x, 0));
}

Ref geluTanh(Ref x) {
  if (!isSingle(x)) return timesSigmoid(x, x * multiplyAdd(x * x, 0.044715, 1) * -fit::kGeluScale);
  const Ref bounded = greater(-9, x);
  const Ref inner = lesser(9, bounded);
  return overOnePlusExponential(bounded, inner * horner(inner * inner, fit::kGeluSlope));
}

Ref byRuntime(KernelWriter& writer, Function function, Refs operands) {
  const ElementType element = operands.front().element();
  for (Ref& operand : operands) operand = convert(operand, Float64);
  return convert(writer.callFunction(function, operands), element);
}

Ref sineOrCosine(KernelWriter& writer, Function function, Ref x) {
  const Format& format = formatOf(x);
  const Ref rounded = multiplyAdd(x, 2 * std::numbers::inv_pi, format.rounder);
  const Ref turns = convert(rounded - format.rounder, Float64);
  Ref r = convert(x, Float64);
  Ref sine;
  Ref cosine;
  if (isSingle(x)) {
    for (const double part : fit::kHalfPi) r = multiplyAdd(turns, -part, r);
    r = convert(r, Float32);
    sine = r * horner(r * r, fit::kSine);
    cosine = horner(r * r, fit::kCosine);
  } else {
    for (const double part :
         {0x1.921fb54442d18p0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110}) {
      r = multiplyAdd(turns, -part, r);
    }
    const Ref square = r * r;
    const Ref sineTail = splitHorner(square, inverseFactorials<8>(3, 2, -1));
    const Ref series = multiplyAdd(-(r * square), sineTail, r);
    sine = choose(equals(x, 0), x, series);
    const Ref cosineTail = splitHorner(square, inverseFactorials<7>(4, 2, -1));
    cosine = multiplyAdd(multiplyAdd(square, cosineTail, -0.5), square, 1);
  }
  const Ref quadrant = bitsOf(rounded) + (function == Function::Cos ? 1 : 0);
  const Ref sign = (quadrant >> 1) << (traitsOf(format.integer).bits - 1);
  const Ref result =
      bitcast(bitsOf(choose(equals(quadrant & 1, 0), sine, cosine)) ^ sign, x.element());
  return exceptRarely(result, absolute(x) > fit::kLargestAngle,
                      [&] { return byRuntime(writer, function, {x}); });
}

/// As Giles proposed (2010), erfinv(x) / x is a polynomial in w = -log(1 - x^2). These interpolate
/// it at Chebyshev nodes, for w up to 5 and up to 6.25.
Ref inverseErrorFunction(KernelWriter& writer, Ref x) {
  constexpr std::array kSingleCentre = {
      1.50140936,      0.246640289,     -0.00417738976, -0.00125274842, 0.000218346915,
      -4.95974349e-06, -3.46335617e-06, 4.6542873e-07,  2.32858445e-08, -8.73983097e-09};
  constexpr std::array kDoubleCentre = {
      1.653654562683103,       0.24015818242558828,    -0.006033670871428682,
      -0.0007407025341528745,  0.00018673420802854023, -1.3882523399859437e-05,
      -1.3654691919622252e-06, 4.234788249952153e-07,  -2.907037609220718e-08,
      -4.112666512360813e-09,  1.05121496744139e-09,   -5.41403144557952e-11,
      -1.2975866302070784e-11, 2.6297514772031077e-12, -8.139234069897543e-14,
      -3.98756946843397e-14,   6.623655388818357e-15,  -5.686817163330013e-17,
      -1.3237399169155182e-16, 1.683479443809086e-17,  1.2505017831608585e-18,
      -4.044370423965947e-19,  -3.084980352264253e-21, 4.2621888696333365e-21};
  // In sqrt(w), from 2.2 to 4.1, which covers every float32 below 1.
  constexpr std::array kSingleTail = {
      2.9834174,      1.00406133,    0.00666630805,   -0.00493593664,  0.00347105706,
      -0.00234074858, 0.00126848572, -0.000332027744, -0.000156734538, 0.000114687145};
  const Ref w = -logarithm(multiplyAdd(-x, x, 1));
  if (!isSingle(x)) {
    const Ref centre = x * splitHorner(w - 3.125, kDoubleCentre);
    return exceptRarely(centre, w > 6.25, [&] { return byRuntime(writer, Function::ErfInv, {x}); });
  }
  const Ref centre = x * horner(w - 2.5, kSingleCentre);
  return exceptRarely(centre, w > 5, [&] {
    return x * horner(lanewise(Operation::Sqrt, {w}) - 3.15, kSingleTail);
  });
}

/// float64 has the bits to spare that e^(y log x) loses.
Ref singlePower(KernelWriter& writer, Ref x, Ref y) {
  const Ref logOfBase = logarithm(convert(x, Float64));
  const Ref exponent = logOfBase * convert(y, Float64);
  const Ref common = convert(exponential(exponent), Float32);
  return exceptRarely(common, ~(absolute(exponent) < kInfinity),
                      [&] { return writer.callFunction(Function::Power, {x, y}); });
}

}  // namespace

Ref transcendental(KernelWriter& writer, Function function, const Refs& operands) {
  using enum Function;
  const Ref x = operands.front();
  switch (function) {
    case Exp: return exponential(x);
    case Expm1: return exponentialMinusOne(x);
    case Log: return logarithm(x);
    case Log1p: return logarithmOfOnePlus(x);
    case Sin:
    case Cos: return sineOrCosine(writer, function, x);
    case Tanh: return hyperbolicTangent(x);
    case Sigmoid: return timesSigmoid(literal(x, 1), x);
    case Softplus: return softplus(x);
    case Silu: return timesSigmoid(x, x);
    case GeluTanh: return geluTanh(x);
    case ErfInv: return inverseErrorFunction(writer, x);
    default: break;
  }
  if (isSingle(x) && function == Erf) return errorFunction(x);
  if (isSingle(x) && function == Gelu) return gelu(x);
  if (isSingle(x) && function == Power) return singlePower(writer, x, operands.back());
  return byRuntime(writer, function, operands);
}

}  // namespace rlx::compiler::codegen
