// Linear algebra on complex matrices. Cholesky and triangular solves are real ones of twice the
// size. The others are loops with a trip for each column, with LAPACK's pivots and signs.
#pragma once

#include "compiler/compose/matrices.h"
#include "compiler/stablehlo/operations/complex_functions.h"

namespace rlx::compiler::stablehlo {

Complex conjugate(Complex z);
Complex transposed(Complex z);
Complex adjoint(Complex z);
Complex times(Complex z, Complex w);
Complex choose(Term condition, Complex whenTrue, Complex whenFalse);

Complex solved(Complex a, Complex rightSides, TriangularSolve op);
/// As a tolerant Factorize. The matrix is Hermitian.
Complex choleskyOf(Complex a);

struct ComplexLu {
  Complex packed;
  Term swaps;
};
ComplexLu luOf(Complex a);

struct ComplexReflections {
  Complex packed;
  Complex taus;
};
ComplexReflections reflectionsOf(Complex a);
/// q c, or adjoint(q) c, where q is the product of the reflections.
Complex reflected(const ComplexReflections& reflections, Complex c, bool isAdjoint);

struct ComplexEigen {
  Term values;
  Complex vectors;
};
/// Reads the lower triangle.
ComplexEigen eigenOf(Complex a);

struct ComplexSvd {
  Term values;
  Complex u;
  Complex vh;
};
/// Throws CompileError unless it is known which side is the longer.
ComplexSvd svdOf(Complex a, bool isFull);

}  // namespace rlx::compiler::stablehlo
