#include "compiler/stablehlo/operations/complex_functions.h"

#include <limits>

#include "compiler/error.h"
#include "compiler/stablehlo/operations/bits.h"

namespace rlx::compiler::stablehlo {
namespace {

using enum Function;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Complex realNumber(Complex like, double number) {
  return {like.real.like(number), like.real.like(0)};
}

Complex negated(Complex z) {
  return {-z.real, -z.imaginary};
}

Complex timesI(Complex z) {
  return {-z.imaginary, z.real};
}

Complex overI(Complex z) {
  return {z.imaginary, -z.real};
}

Complex scaled(Complex z, double factor) {
  return {z.real * factor, z.imaginary * factor};
}

/// It leaves the imaginary part alone, whose sign chooses the side of a branch cut even at zero.
Complex shifted(Complex z, double number) {
  return {z.real + number, z.imaginary};
}

Complex chosen(Term condition, Complex whenTrue, Complex whenFalse) {
  return {choose(condition, whenTrue.real, whenFalse.real),
          choose(condition, whenTrue.imaginary, whenFalse.imaginary)};
}

Term isZero(Complex z) {
  return equals(z.real, 0) & equals(z.imaginary, 0);
}

/// A factor of exactly 0 stays 0, however large the other is.
Term timesSize(Term factor, Term size) {
  return choose(equals(factor, 0) & equals(size.apply(Abs), kInfinity), factor, factor * size);
}

Complex exponential(Complex z) {
  const Term size = z.real.apply(Exp);
  // The product may be finite where the size alone is not.
  const Term root = (z.real * 0.5).apply(Exp);
  const auto part = [&](Term factor) {
    return choose(size < kInfinity, factor * size, timesSize(timesSize(factor, root), root));
  };
  return {part(z.imaginary.apply(Cos)), part(z.imaginary.apply(Sin))};
}

Complex exponentialMinusOne(Complex z) {
  const Complex whole = exponential(z);
  const Term halfSine = (z.imaginary * 0.5).apply(Sin);
  const Term small = z.real.apply(Expm1) * z.imaginary.apply(Cos) - halfSine * halfSine * 2;
  return {choose(z.real < 1, small, whole.real - 1), whole.imaginary};
}

Complex logarithm(Complex z) {
  return {magnitude(z).apply(Log), applied(Atan2, z.imaginary, z.real)};
}

Complex logarithmOfOneMore(Complex z) {
  const Complex whole = logarithm(shifted(z, 1));
  const Term small = (z.real * (z.real + 2) + z.imaginary * z.imaginary).apply(Log1p) * 0.5;
  return {choose(magnitude(z) < 0.5, small, whole.real), whole.imaginary};
}

Complex squareRoot(Complex z) {
  const Term height = z.imaginary.apply(Abs);
  const Term larger = (z.real.apply(Abs) * 0.5 + magnitude(z) * 0.5).apply(Sqrt);
  const Term isExtreme = equals(height, 0) | equals(height, kInfinity);
  const Term smaller = choose(isExtreme, height, height / (larger * 2));
  const Term isLeft = z.real < 0;
  const Term imaginary = choose(isLeft, larger, smaller);
  return {choose(isLeft, smaller, larger), choose(hasSignBit(z.imaginary), -imaginary, imaginary)};
}

Complex hyperbolicSine(Complex z) {
  return {z.real.apply(Sinh) * z.imaginary.apply(Cos),
          timesSize(z.imaginary.apply(Sin), z.real.apply(Cosh))};
}

Complex hyperbolicCosine(Complex z) {
  return {z.real.apply(Cosh) * z.imaginary.apply(Cos),
          timesSize(z.imaginary.apply(Sin), z.real.apply(Sinh))};
}

/// (sinh a cosh a + i sin b cos b) / (sinh^2 a + cos^2 b), whose terms don't cancel.
Complex hyperbolicTangent(Complex z) {
  constexpr double kSaturated = 20;
  const Term sine = z.real.apply(Sinh);
  const Term cosine = z.imaginary.apply(Cos);
  const Term turn = z.imaginary.apply(Sin) * cosine;
  const Term divisor = sine * sine + cosine * cosine;
  const Term real = choose(z.real.apply(Abs) > kSaturated, z.real.apply(Sign),
                           sine * z.real.apply(Cosh) / divisor);
  return {real, turn / divisor};
}

// The inverse functions follow Kahan's "Branch cuts for complex elementary functions".

Complex arcSine(Complex z) {
  const Complex below = squareRoot(shifted(negated(z), 1));
  const Complex above = squareRoot(shifted(z, 1));
  return {applied(Atan2, z.real, below.real * above.real - below.imaginary * above.imaginary),
          (below.real * above.imaginary - below.imaginary * above.real).apply(Asinh)};
}

Complex arcCosine(Complex z) {
  const Complex below = squareRoot(shifted(negated(z), 1));
  const Complex above = squareRoot(shifted(z, 1));
  return {applied(Atan2, below.real, above.real) * 2, -arcSine(z).imaginary};
}

Complex inverseHyperbolicCosine(Complex z) {
  const Complex below = squareRoot(shifted(z, -1));
  const Complex above = squareRoot(shifted(z, 1));
  return {(below.real * above.real + below.imaginary * above.imaginary).apply(Asinh),
          applied(Atan2, below.imaginary, above.real) * 2};
}

Complex inverseHyperbolicTangent(Complex z) {
  return scaled(logarithmOfOneMore(z) - logarithmOfOneMore(negated(z)), 0.5);
}

Complex power(Complex z, Complex w) {
  const Complex general = exponential(w * logarithm(z));
  return chosen(isZero(w), realNumber(z, 1),
                chosen(isZero(z) & (w.real > 0), realNumber(z, 0), general));
}

[[noreturn]] void refuse(Function function) {
  fail("{} is not defined for complex numbers", traitsOf(function).name);
}

}  // namespace

Complex operator+(Complex z, Complex w) {
  return {z.real + w.real, z.imaginary + w.imaginary};
}

Complex operator-(Complex z, Complex w) {
  return {z.real - w.real, z.imaginary - w.imaginary};
}

Complex operator*(Complex z, Complex w) {
  return {z.real * w.real - z.imaginary * w.imaginary, z.real * w.imaginary + z.imaginary * w.real};
}

/// Smith's method: dividing by the larger part first keeps the squares from overflowing.
Complex operator/(Complex z, Complex w) {
  const Term isWide = w.imaginary.apply(Abs) <= w.real.apply(Abs);
  const Complex top = chosen(isWide, z, overI(z));
  const Complex bottom = chosen(isWide, w, overI(w));
  const Term ratio = choose(equals(bottom.real, 0), bottom.real, bottom.imaginary / bottom.real);
  const Term divisor = bottom.real + bottom.imaginary * ratio;
  return {(top.real + top.imaginary * ratio) / divisor,
          (top.imaginary - top.real * ratio) / divisor};
}

Term precedes(Complex z, Complex w) {
  return (z.real < w.real) | (equals(z.real, w.real) & (z.imaginary < w.imaginary));
}

Term magnitude(Complex z) {
  return applied(Hypot, z.real, z.imaginary);
}

Complex applyToComplex(Function function, Complex z) {
  switch (function) {
    case Negate: return negated(z);
    case Sign: return chosen(isZero(z), z, {z.real / magnitude(z), z.imaginary / magnitude(z)});
    case Sqrt: return squareRoot(z);
    case Cbrt: return power(z, realNumber(z, 1.0 / 3));
    case Exp: return exponential(z);
    case Expm1: return exponentialMinusOne(z);
    case Log: return logarithm(z);
    case Log1p: return logarithmOfOneMore(z);
    case Sigmoid: return realNumber(z, 1) / shifted(exponential(negated(z)), 1);
    case Sin: return overI(hyperbolicSine(timesI(z)));
    case Cos: return hyperbolicCosine(timesI(z));
    case Tan: return overI(hyperbolicTangent(timesI(z)));
    case Sinh: return hyperbolicSine(z);
    case Cosh: return hyperbolicCosine(z);
    case Tanh: return hyperbolicTangent(z);
    case Asin: return arcSine(z);
    case Acos: return arcCosine(z);
    case Atan: return overI(inverseHyperbolicTangent(timesI(z)));
    case Asinh: return overI(arcSine(timesI(z)));
    case Acosh: return inverseHyperbolicCosine(z);
    case Atanh: return inverseHyperbolicTangent(z);
    default: refuse(function);
  }
}

Complex applyToComplex(Function function, Complex z, Complex w) {
  switch (function) {
    case Add: return z + w;
    case Subtract: return z - w;
    case Multiply: return z * w;
    case Divide: return z / w;
    case Power: return power(z, w);
    case Min: return chosen(precedes(z, w), z, w);
    case Max: return chosen(precedes(w, z), z, w);
    case Atan2: return overI(logarithm((w + timesI(z)) / squareRoot(w * w + z * z)));
    default: refuse(function);
  }
}

}  // namespace rlx::compiler::stablehlo
