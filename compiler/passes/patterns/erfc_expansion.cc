#include "compiler/passes/patterns/erfc_expansion.h"

#include <cmath>
#include <vector>

#include "compiler/passes/patterns/matcher.h"
#include "compiler/passes/patterns/patterns.h"

namespace rlx::compiler {
namespace {

using namespace match;
using enum Function;

/// Past this, exp(-z^2) is below the range of float32.
constexpr double kLastArgument = 9.5;

/// The coefficients of Horner's form in x, from the constant term on. Empty for another formula.
std::vector<double> hornerCoefficients(Value value, Value x) {
  constexpr size_t kMaxDegree = 10;
  std::vector<double> coefficients;
  while (coefficients.size() <= kMaxDegree) {
    if (const std::optional<double> leading = splatOf(value)) {
      coefficients.push_back(*leading);
      return coefficients;
    }
    const std::optional<WithNumber> sum = withNumber(value, Add);
    const Node* product = sum ? appliedBy(sum->value, Multiply) : nullptr;
    if (product == nullptr || product->operand(1) != x) break;
    coefficients.push_back(sum->number);
    value = product->operand(0);
  }
  return {};
}

/// Whether `value` is a polynomial in x that equals `function` between two points, as nearly as
/// float32 can tell. With so low a degree, it can't stray between the points that are tried.
bool approximates(Value value, Value x, double first, double last, double (*function)(double)) {
  constexpr int kPoints = 64;
  constexpr double kTolerance = 2e-6;
  const std::vector<double> coefficients = hornerCoefficients(value, x);
  for (int index = 0; index <= kPoints; ++index) {
    const double point = first + (last - first) * index / kPoints;
    double sum = 0;
    for (size_t power = coefficients.size(); power-- > 0;) sum = sum * point + coefficients[power];
    if (!(std::abs(sum / function(point) - 1) <= kTolerance)) return false;
  }
  return true;
}

/// erf(z) / z, of z^2.
double nearFactor(double square) {
  return std::erf(std::sqrt(square)) / std::sqrt(square);
}

/// erfc(z) z exp(z^2), of 1 / z^2.
double farFactor(double inverseSquare) {
  const double z = 1 / std::sqrt(inverseSquare);
  return std::erfc(z) * z * std::exp(z * z);
}

/// Whether `value` is erfc(|z|) wherever |z| is at least 1.
bool isFarForm(Value value, const Variable& z, const Variable& square) {
  const Number underflow;
  const Variable decay;
  const Variable middle;
  const Variable far;
  const auto size = applied(Abs, z);
  const auto factor = applied(Select, applied(Less, size, exactly(2)), middle, far);
  if (!matches(value, applied(Select, applied(Less, -square, underflow), exactly(0),
                              applied(Multiply, decay, factor))) ||
      !matches(*decay, applied(Multiply, applied(Exp, -square), exactly(1) / size)) ||
      *underflow > -80 || *underflow < -kLastArgument * kLastArgument) {
    return false;
  }
  const Variable inverse;
  const auto step = applied(Multiply, anything(), named(inverse, exactly(1) / square));
  return matches(*far, applied(Add, step, anything())) &&
         approximates(*middle, *inverse, 0.25, 1, farFactor) &&
         approximates(*far, *inverse, 1 / (kLastArgument * kLastArgument), 0.25, farFactor);
}

}  // namespace

Value erfcArgumentOf(Value value) {
  if (appliedBy(value, Erfc) != nullptr) return sourceOf(value);
  const Variable z;
  const Variable near;
  const Variable far;
  const Variable square;
  const auto mirrored = applied(Select, applied(Less, z, exactly(0)), exactly(2) - far, far);
  const auto step = applied(Multiply, anything(), named(square, applied(Multiply, z, z)));
  const bool isErfc = value.element() == ElementType::Float32 &&
                      matches(value, applied(Select, applied(Less, applied(Abs, z), exactly(1)),
                                             exactly(1) - applied(Multiply, z, near), mirrored)) &&
                      matches(*near, applied(Add, step, anything())) &&
                      approximates(*near, *square, 1e-9, 1, nearFactor) &&
                      isFarForm(*far, z, square);
  return isErfc ? *z : Value();
}

}  // namespace rlx::compiler
