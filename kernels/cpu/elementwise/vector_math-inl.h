// Float32 functions of Highway vectors, called as `math::exp(d, x)`. Unless its comment says
// otherwise, each is within four ulp for every argument, denormals and infinities included, and
// returns NaN for NaN. compiler/codegen/nest/math.cc restates them, and must change with them.
//
// Include this after <hwy/highway.h>. Its guard lets it be compiled once for each target.
#if defined(RLX_VECTOR_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RLX_VECTOR_MATH_INL_H
#undef RLX_VECTOR_MATH_INL_H
#else
#define RLX_VECTOR_MATH_INL_H
#endif

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "kernels/cpu/dispatch.h"
#include "kernels/math_constants.h"

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE::math {
namespace hn = hwy::HWY_NAMESPACE;

namespace detail {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// Coefficients start with the constant term.
template <size_t kFirst = 0, class D, class V, size_t kCount>
HWY_INLINE V polynomial(D d, [[maybe_unused]] V x, const std::array<float, kCount>& coefficients) {
  if constexpr (kFirst + 1 == kCount) {
    return hn::Set(d, coefficients[kFirst]);
  } else {
    return hn::MulAdd(polynomial<kFirst + 1>(d, x, coefficients), x,
                      hn::Set(d, coefficients[kFirst]));
  }
}

/// Unlike hn::Min and hn::Max, these keep a NaN in `x` on every target.
template <class D, class V>
HWY_INLINE V atMost(D d, V x, float limit) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE2
  return hn::Min(hn::Set(d, limit), x);
#else
  return hn::IfThenElse(hn::Gt(x, hn::Set(d, limit)), hn::Set(d, limit), x);
#endif
}
template <class D, class V>
HWY_INLINE V atLeast(D d, V x, float limit) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE2
  return hn::Max(hn::Set(d, limit), x);
#else
  return hn::IfThenElse(hn::Lt(x, hn::Set(d, limit)), hn::Set(d, limit), x);
#endif
}

/// 2^n for `rounded` = kRounder + 127 + n: the shift leaves only the biased exponent.
template <class D, class V>
HWY_INLINE V powerOfTwo(D d, V rounded) {
  return hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<D>(), rounded)));
}

/// Splits x into n ln 2 + r, |r| <= ln 2 / 2. Returns e^r - 1; `rounded` gets kRounder + 127 + n.
template <class D, class V>
HWY_INLINE V reduceExponential(D d, V x, V& rounded) {
  const V rounder = hn::Set(d, fit::kRounder + 127);
  rounded = hn::MulAdd(x, hn::Set(d, std::numbers::log2e_v<float>), rounder);
  const V n = hn::Sub(rounded, rounder);
  const V r =
      hn::NegMulAdd(n, hn::Set(d, fit::kLn2Low), hn::NegMulAdd(n, hn::Set(d, fit::kLn2High), x));
  return hn::MulAdd(hn::Mul(r, r), polynomial(d, r, fit::kExponential), r);
}

/// e^x - 1 for |x| < 87.
template <class D, class V>
HWY_INLINE V expm1OfModerate(D d, V x) {
  V rounded;
  const V fraction = reduceExponential(d, x, rounded);
  const V scale = powerOfTwo(d, rounded);
  return hn::MulAdd(fraction, scale, hn::Sub(scale, hn::Set(d, 1.0F)));
}

/// sin(x + kQuarterTurns * pi / 2), for vectors of at least two lanes.
template <int kQuarterTurns, class D, class V>
HWY_INLINE V shiftedSine(D d, V x) {
  const hn::RebindToSigned<D> integers;
  const hn::Half<D> half;
  const hn::Repartition<double, D> wide;
  constexpr float kLargest = fit::kLargestAngle;
  const V rounder = hn::Set(d, fit::kRounder);
  const V rounded = hn::MulAdd(x, hn::Set(d, 2 * std::numbers::inv_pi_v<float>), rounder);
  const V turns = hn::Sub(rounded, rounder);
  // In float64 with pi / 2 in two parts, the remainder is good to its last bit near a zero too.
  auto low = hn::PromoteLowerTo(wide, x);
  auto high = hn::PromoteUpperTo(wide, x);
  for (const double part : fit::kHalfPi) {
    low = hn::NegMulAdd(hn::PromoteLowerTo(wide, turns), hn::Set(wide, part), low);
    high = hn::NegMulAdd(hn::PromoteUpperTo(wide, turns), hn::Set(wide, part), high);
  }
  const V r = hn::Combine(d, hn::DemoteTo(half, high), hn::DemoteTo(half, low));
  const V square = hn::Mul(r, r);
  const V sine = hn::Mul(r, polynomial(d, square, fit::kSine));
  const V cosine = polynomial(d, square, fit::kCosine);
  const auto quadrant = hn::Add(hn::BitCast(integers, rounded), hn::Set(integers, kQuarterTurns));
  const auto isOdd = hn::RebindMask(d, hn::TestBit(quadrant, hn::Set(integers, 1)));
  const V sign = hn::And(hn::BitCast(d, hn::ShiftLeft<30>(quadrant)), hn::SignBit(d));
  const V result = hn::Xor(hn::IfThenElse(isOdd, cosine, sine), sign);
  if (HWY_LIKELY(hn::AllFalse(d, hn::Gt(hn::Abs(x), hn::Set(d, kLargest))))) return result;

  std::array<float, hn::MaxLanes(D())> arguments;
  std::array<float, hn::MaxLanes(D())> results;
  hn::StoreU(x, d, arguments.data());
  hn::StoreU(result, d, results.data());
  for (size_t lane = 0; lane < hn::Lanes(d); ++lane) {
    if (std::fabs(arguments[lane]) > kLargest) {
      results[lane] = kQuarterTurns == 0 ? std::sin(arguments[lane]) : std::cos(arguments[lane]);
    }
  }
  return hn::LoadU(d, results.data());
}

}  // namespace detail

template <class D, class V>
HWY_INLINE V exp(D d, V x) {
  const hn::RebindToSigned<D> integers;
  // Lanes that vanish are set aside first, because an underflow costs some CPUs 100 cycles.
  const auto vanishes = hn::Lt(x, hn::Set(d, -104.0F));
  V rounded;
  const V fraction = detail::reduceExponential(
      d, detail::atMost(d, hn::IfThenZeroElse(vanishes, x), 89.0F), rounded);
  // 2^n is applied in two halves, each a normal number even where the result is not.
  const auto twiceBiased = hn::Sub(hn::BitCast(integers, rounded),
                                   hn::BitCast(integers, hn::Set(d, fit::kRounder - 127)));
  const auto firstHalf = hn::ShiftRight<1>(twiceBiased);
  const V first = hn::BitCast(d, hn::ShiftLeft<23>(firstHalf));
  const V second = hn::BitCast(d, hn::ShiftLeft<23>(hn::Sub(twiceBiased, firstHalf)));
  return hn::IfThenZeroElse(vanishes, hn::Mul(hn::MulAdd(fraction, first, first), second));
}

/// A cheaper e^x for x <= 88, as in a softmax. Arguments under -86, -inf too, give exactly 0.
template <class D, class V>
HWY_INLINE V expOfNonPositive(D d, V x) {
  constexpr float kSmallest = -86.0F;
  V rounded;
  const V fraction = detail::reduceExponential(d, detail::atLeast(d, x, kSmallest), rounded);
  const V scale = detail::powerOfTwo(d, rounded);
  return hn::IfThenZeroElse(hn::Lt(x, hn::Set(d, kSmallest)), hn::MulAdd(fraction, scale, scale));
}

template <class D, class V>
HWY_INLINE V expm1(D d, V x) {
  const V moderate = hn::CopySign(detail::expm1OfModerate(d, detail::atLeast(d, x, -20.0F)), x);
  const auto isLarge = hn::Gt(x, hn::Set(d, 80.0F));
  if (HWY_LIKELY(hn::AllFalse(d, isLarge))) return moderate;
  return hn::IfThenElse(isLarge, exp(d, x), moderate);
}

template <class D, class V>
HWY_INLINE V log(D d, V x) {
  const hn::RebindToSigned<D> integers;
  const auto isDenormal = hn::Lt(x, hn::Set(d, std::numeric_limits<float>::min()));
  const V normal = hn::IfThenElse(isDenormal, hn::Mul(x, hn::Set(d, 0x1p23F)), x);
  // x = 2^n (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
  const auto bits = hn::BitCast(integers, normal);
  const auto rootOfHalf = hn::BitCast(integers, hn::Set(d, std::numbers::sqrt2_v<float> / 2));
  const auto exponent = hn::ShiftRight<23>(hn::Sub(bits, rootOfHalf));
  const V f = hn::Sub(hn::BitCast(d, hn::Sub(bits, hn::ShiftLeft<23>(exponent))), hn::Set(d, 1.0F));
  const V n =
      hn::Sub(hn::ConvertTo(d, exponent), hn::IfThenElseZero(isDenormal, hn::Set(d, 23.0F)));
  const V tail = hn::MulAdd(hn::Mul(f, f), detail::polynomial(d, f, fit::kLogarithm),
                            hn::Mul(n, hn::Set(d, fit::kLn2Low)));
  const V result = hn::MulAdd(n, hn::Set(d, fit::kLn2High), hn::Add(f, tail));

  const V infinity = hn::Set(d, detail::kInfinity);
  const V outside = hn::IfThenElse(hn::Eq(x, hn::Zero(d)), hn::Neg(infinity), hn::NaN(d));
  return hn::IfThenElse(hn::Gt(x, hn::Zero(d)), hn::IfThenElse(hn::Eq(x, infinity), x, result),
                        outside);
}

template <class D, class V>
HWY_INLINE V log1p(D d, V x) {
  const V one = hn::Set(d, 1.0F);
  const V sum = hn::Add(x, one);
  // The first-order effect of rounding the sum. It is NaN where the sum is 0 or infinite.
  const V correction = hn::Div(hn::Sub(x, hn::Sub(sum, one)), sum);
  return hn::CopySign(hn::Add(log(d, sum), hn::IfThenZeroElse(hn::IsNaN(correction), correction)),
                      x);
}

template <class D, class V>
HWY_INLINE V tanh(D d, V x) {
  const V size = detail::atMost(d, hn::Abs(x), 10.0F);
  const V grown = detail::expm1OfModerate(d, hn::Add(size, size));
  return hn::CopySignToAbs(hn::Div(grown, hn::Add(grown, hn::Set(d, 2.0F))), x);
}

namespace detail {

/// factor / (1 + e^-x).
template <class D, class V>
HWY_INLINE V timesSigmoid(D d, V factor, V x) {
  const V one = hn::Set(d, 1.0F);
  V rounded;
  const V fraction = reduceExponential(d, hn::Neg(x), rounded);
  const V scale = powerOfTwo(d, rounded);
  const V moderate = hn::Div(factor, hn::MulAdd(fraction, scale, hn::Add(scale, one)));
  const auto isExtreme = hn::Gt(hn::Abs(x), hn::Set(d, 80.0F));
  if (HWY_LIKELY(hn::AllFalse(d, isExtreme))) return moderate;
  return hn::IfThenElse(isExtreme, hn::Mul(factor, exp(d, atMost(d, x, 0.0F))), moderate);
}

}  // namespace detail

template <class D, class V>
HWY_INLINE V sigmoid(D d, V x) {
  return detail::timesSigmoid(d, hn::Set(d, 1.0F), x);
}

/// log(1 + e^x).
template <class D, class V>
HWY_INLINE V softplus(D d, V x) {
  return hn::Add(hn::ZeroIfNegative(x), log1p(d, exp(d, hn::Or(x, hn::SignBit(d)))));
}

/// x * sigmoid(x).
template <class D, class V>
HWY_INLINE V silu(D d, V x) {
  return detail::timesSigmoid(d, x, x);
}

template <class D, class V>
HWY_INLINE V erf(D d, V x) {
  const V size = detail::atMost(d, hn::Abs(x), 4.2F);
  const V logOfComplement = hn::Mul(size, detail::polynomial(d, size, fit::kLogErfc));
  return hn::CopySign(detail::expm1OfModerate(d, logOfComplement), x);
}

/// x / 2 * (1 + erf(x / sqrt(2))). As with that formula in float32, the error for negative x is
/// absolute: under 2.4e-7.
template <class D, class V>
HWY_INLINE V gelu(D d, V x) {
  // max(x, 0) - |x| P(Z > |x|), with the normal tail's log2 fitted on [0, 6].
  constexpr float kLargest = 6.0F;
  const V size = hn::IfThenZeroElse(hn::Gt(hn::Abs(x), hn::Set(d, kLargest)), hn::Abs(x));
  const V exponent = detail::polynomial(d, size, fit::kNormalTail);
  const V rounder = hn::Set(d, fit::kRounder + 127);
  const V rounded = hn::Add(exponent, rounder);
  const V r = hn::Sub(exponent, hn::Sub(rounded, rounder));
  const V twoToR = detail::polynomial(d, r, fit::kPowerOfTwo);
  return hn::NegMulAdd(hn::Mul(size, detail::powerOfTwo(d, rounded)), twoToR,
                       hn::Max(x, hn::Zero(d)));
}

/// x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 x^3))), with the same bound as gelu.
template <class D, class V>
HWY_INLINE V geluTanh(D d, V x) {
  // (1 + tanh(u)) / 2 = 1 / (1 + e^-2u). Beyond +-9 that is 1, or under 1e-28.
  const V bounded = detail::atLeast(d, x, -9.0F);
  const V inner = detail::atMost(d, bounded, 9.0F);
  const V slope = detail::polynomial(d, hn::Mul(inner, inner), fit::kGeluSlope);
  V rounded;
  const V fraction = detail::reduceExponential(d, hn::Mul(inner, slope), rounded);
  const V scale = detail::powerOfTwo(d, rounded);
  return hn::Div(bounded, hn::MulAdd(fraction, scale, hn::Add(scale, hn::Set(d, 1.0F))));
}

/// These two need vectors of at least two lanes.
template <class D, class V>
HWY_INLINE V sin(D d, V x) {
  return detail::shiftedSine<0>(d, x);
}
template <class D, class V>
HWY_INLINE V cos(D d, V x) {
  return detail::shiftedSine<1>(d, x);
}

}  // namespace rlx::cpu::HWY_NAMESPACE::math
HWY_AFTER_NAMESPACE();

#endif
