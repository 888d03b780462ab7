// CHLO's special functions, as formulas of the elementwise ones. They are computed in float64,
// whose spare digits pay for the cancellation in short series.

#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

#include "compiler/stablehlo/operations/bits.h"
#include "compiler/stablehlo/registry.h"

namespace rlx::compiler::stablehlo {
namespace {

using enum Function;
using std::numbers::pi;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// Bernoulli's numbers B2, B4 and so on.
constexpr std::array kBernoulli = {1.0 / 6,       -1.0 / 30,      1.0 / 42, -1.0 / 30,
                                   5.0 / 66,      -691.0 / 2730,  7.0 / 6,  -3617.0 / 510,
                                   43867.0 / 798, -174611.0 / 330};
/// From this argument on, the asymptotic series with those numbers are exact in float64.
constexpr int kShift = 10;

/// The sum over k of B(2k) / divisor(2k) / x^(2k).
Term bernoulliSeries(Term x, double (*divisor)(double order)) {
  const Term step = 1 / (x * x);
  Term sum = x.like(0);
  for (size_t k = kBernoulli.size(); k > 0; --k) {
    sum = (sum + kBernoulli[k - 1] / divisor(2 * static_cast<double>(k))) * step;
  }
  return sum;
}

Term isWhole(Term x) {
  return equals(x, x.apply(Floor));
}

/// pi times the distance to the nearest integer, which the sine and tangent take without loss.
Term reducedAngle(Term x) {
  return (x - x.apply(Round)) * pi;
}

/// Stirling's series, after the recurrence for a small argument and the reflection for a negative.
Term logGamma(Term x) {
  const Term isNegative = x < 0;
  const Term z = choose(isNegative, 1 - x, x);
  const Term isSmall = z < kShift;
  const Term small = atMost(z, kShift);
  Term rising = small;
  for (int k = 1; k < kShift; ++k) rising = rising * (small + k);
  const Term w = choose(isSmall, z + kShift, z);
  const Term series = bernoulliSeries(w, [](double order) { return order * (order - 1); }) * w;
  const Term positive = (w - 0.5) * (w.apply(Log) - 1) + (std::log(2 * pi) - 1) / 2 + series -
                        choose(isSmall, rising, 1).apply(Log);
  const Term sine = choose(isNegative, reducedAngle(x), 1).apply(Sin).apply(Abs);
  const Term result = choose(isNegative, std::log(pi) - sine.apply(Log) - positive, positive);
  // The two zeros are exact, and their slopes are kept for --grad.
  constexpr double kEuler = std::numbers::egamma;
  const Term exact = choose(equals(x, 1), (1 - x) * kEuler, (x - 2) * (1 - kEuler));
  return choose(equals(x.apply(Abs), kInfinity), x.like(kInfinity),
                choose(equals(x, 1) | equals(x, 2), exact, result));
}

Term digamma(Term x) {
  const Term isNegative = x < 0;
  const Term z = choose(isNegative, 1 - x, x);
  const Term w = z + kShift;
  Term sum = w.apply(Log) - 0.5 / w - bernoulliSeries(w, [](double order) { return order; });
  for (int k = kShift - 1; k >= 0; --k) sum = sum - 1 / (z + k);
  const Term tangent = choose(isNegative, reducedAngle(x), 1).apply(Tan);
  return choose((x <= 0) & isWhole(x), x.like(kNan), choose(isNegative, sum - pi / tangent, sum));
}

/// Hurwitz's zeta function, by Euler and Maclaurin's formula.
Term zeta(Term s, Term q) {
  Term sum = applied(Power, q, -s);
  for (int k = 1; k < kShift; ++k) sum = sum + applied(Power, q + k, -s);
  const Term start = q + kShift;
  Term corrections = s.like(0);
  for (size_t k = kBernoulli.size(); k > 0; --k) {
    const double order = 2 * static_cast<double>(k);
    const Term growth = (s + (order - 1)) / start * ((s + order) / start);
    corrections = corrections * growth + kBernoulli[k - 1] / std::tgamma(order + 1);
  }
  const Term first = applied(Power, start, -s);
  const Term tail = applied(Power, start, 1 - s) / (s - 1) +
                    choose(equals(first, 0), first, first * (s / start * corrections + 0.5));
  const Term atPole = choose(isWhole(s * 0.5), s.like(kInfinity), kNan);
  Term result = choose((q <= 0) & isWhole(q), atPole, sum + tail);
  result = choose((s < 1) | ((q <= 0) & isWhole(s).apply(Not)), s.like(kNan), result);
  return choose(equals(s, 1), s.like(kInfinity), result);
}

Term polygamma(Term n, Term x) {
  const Term size = logGamma(n + 1).apply(Exp) * zeta(n + 1, x);
  const Term result = choose(equals(n, 0), digamma(x), choose(isWhole(n * 0.5), -size, size));
  return choose(isWhole(n) & (n >= 0), result, kNan);
}

/// exp(-x) I1(x), for a positive x. Too slow for a plan, it gives the coefficients of one.
double scaledBessel(double x) {
  constexpr double kAsymptotic = 30;
  constexpr int kTerms = 60;  // The asymptotic series shrinks for 2 x terms.
  const bool isLarge = x > kAsymptotic;
  long double term = isLarge ? 1 / std::sqrt(2 * pi * x) : std::exp(-x) * x / 2;
  long double sum = 0;
  for (int k = 1; k <= kTerms; ++k) {
    sum += term;
    term *= isLarge ? ((2.0L * k - 1) * (2 * k - 1) - 4) / (8.0L * k * x)
                    : static_cast<long double>(x) * x / (4 * k * (k + 1));
  }
  return static_cast<double>(sum);
}

/// The polynomial that equals `function` at Chebyshev's points of [-1, 1], by Clenshaw's
/// recurrence.
Term interpolated(Term t, double (*function)(double)) {
  constexpr int kPoints = 30;
  Term next = t.like(0);
  Term afterNext = next;
  for (int degree = kPoints - 1;; --degree) {
    double coefficient = 0;
    for (int point = 0; point < kPoints; ++point) {
      const double angle = pi * (point + 0.5) / kPoints;
      coefficient += function(std::cos(angle)) * std::cos(degree * angle) * 2 / kPoints;
    }
    if (degree == 0) return t * next - afterNext + coefficient / 2;
    afterNext = std::exchange(next, t * 2 * next - afterNext + coefficient);
  }
}

Term besselI1Scaled(Term x) {
  constexpr double kMiddle = 8;
  const Term small = atMost(x.apply(Abs), kMiddle);
  const Term large = atLeast(x.apply(Abs), kMiddle);
  const Term near = interpolated(small * (2 / kMiddle) - 1, [](double t) {
    const double point = (t + 1) * kMiddle / 2;
    return scaledBessel(point) / point;
  });
  const Term far = interpolated(2 * kMiddle / large - 1, [](double t) {
    const double point = 2 * kMiddle / (t + 1);
    return scaledBessel(point) * std::sqrt(point);
  });
  return choose(x.apply(Abs) <= kMiddle, x * near, x.apply(Sign) * far / large.apply(Sqrt));
}

Term wide(Builder& b, const Array& x) {
  if (!isFloat(x.element())) fail("it takes floats, not {}", nameOf(x.element()));
  return Term(b, x.real).as(ElementType::Float64);
}

template <Term (*kFunction)(Term)>
Array importUnary(const Call& call, Builder& b) {
  call.requireOperands(1);
  return kFunction(wide(b, call.real(0))).as(call.real(0).element()).value();
}

template <Term (*kFunction)(Term, Term)>
Array importBinary(const Call& call, Builder& b) {
  call.requireOperands(2);
  const Arrays operands = withOneShape(b, {call.real(0), call.real(1)});
  return kFunction(wide(b, operands[0]), wide(b, operands[1])).as(operands[1].element()).value();
}

}  // namespace

OperationTable specialOperations() {
  return {
      {"chlo.bessel_i1e", importUnary<besselI1Scaled>},
      {"chlo.digamma", importUnary<digamma>},
      {"chlo.lgamma", importUnary<logGamma>},
      {"chlo.polygamma", importBinary<polygamma>},
      {"chlo.zeta", importBinary<zeta>},
  };
}

}  // namespace rlx::compiler::stablehlo
