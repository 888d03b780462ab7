// The numbers behind the float32 functions, which the vector kernels and generated code both use so
// that they agree to the bit. The polynomials are weighted minimax fits, constant term first.
#pragma once

#include <array>
#include <numbers>

namespace rlx::fit {

/// Adding this rounds to an integer, which is then found in the sum's low bits.
inline constexpr float kRounder = 0x1.8p23F;
/// ln 2 in two parts, the first so short that its product with an exponent is exact.
inline constexpr float kLn2High = 0x1.62e4p-1F;
inline constexpr float kLn2Low = static_cast<float>(std::numbers::ln2 - 0x1.62e4p-1);
/// Likewise pi / 2, for arguments up to kLargestAngle.
inline constexpr std::array kHalfPi = {0x1.921fb544p0, 0x1.0b4611a626331p-34};
inline constexpr float kLargestAngle = 0x1p19F;

/// Whole powers up to this are made by squaring and multiplying.
inline constexpr int kMostMultipliedPower = 8;

/// (e^r - 1 - r) / r^2, for |r| <= ln 2 / 2.
inline constexpr std::array kExponential = {0.49999994F, 0.166665211F, 0.0416682661F, 0.0083686756F,
                                            0.0013820742F};
/// 2^r, for |r| <= 1 / 2.
inline constexpr std::array kPowerOfTwo = {1.0F,          0.693147004F,   0.240222454F,
                                           0.0555070788F, 0.00967136119F, 0.00132708973F};
/// (log(1 + f) - f) / f^2, for 1 + f between sqrt(1/2) and sqrt(2).
inline constexpr std::array kLogarithm = {-0.5F,         0.333333164F,  -0.250008106F,
                                          0.20002304F,   -0.166245461F, 0.141808301F,
                                          -0.131285787F, 0.128840446F,  -0.0786285549F};
/// sin(r) / r and cos(r) in r^2, for |r| <= pi / 4.
inline constexpr std::array kSine = {1.0F, -0.166666552F, 0.00833218824F, -0.00019517995F};
inline constexpr std::array kCosine = {1.0F, -0.5F, 0.0416666456F, -0.00138873013F, 2.4430663e-05F};
/// log(erfc(a)) / a, which is nearly linear on [0, 4.2]. erf rounds to 1 before that range ends.
inline constexpr std::array kLogErfc = {-1.12837923F,    -0.636615276F,    -0.102826528F,
                                        0.0193621684F,   -0.000259545661F, -0.00123012415F,
                                        0.000392452639F, -5.19341811e-05F, 2.30983323e-06F};
/// log2 of the normal distribution's tail, on [0, 6].
inline constexpr std::array kNormalTail = {-0.999999702F,   -1.15112209F,   -0.459063202F,
                                           -0.0529428422F,  0.00770432688F, -0.000613268232F,
                                           1.55336443e-06F, 2.42797569e-06F};
/// -2 sqrt(2 / pi) (1 + 0.044715 x^2) in x^2.
inline constexpr double kGeluScale = -2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
inline constexpr std::array kGeluSlope = {static_cast<float>(kGeluScale),
                                          static_cast<float>(kGeluScale * 0.044715)};

}  // namespace rlx::fit
