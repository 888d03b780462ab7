// Arithmetic on complex numbers, on their principal branches.
#pragma once

#include "compiler/compose/term.h"

namespace rlx::compiler::stablehlo {

struct Complex {
  Term real;
  Term imaginary;
};

Complex operator+(Complex z, Complex w);
Complex operator-(Complex z, Complex w);
Complex operator*(Complex z, Complex w);
Complex operator/(Complex z, Complex w);

/// Whether z comes before w, by its real part and then by its imaginary one.
Term precedes(Complex z, Complex w);
Term magnitude(Complex z);

/// Throws CompileError for a function that has no complex form.
Complex applyToComplex(Function function, Complex z);
Complex applyToComplex(Function function, Complex z, Complex w);

}  // namespace rlx::compiler::stablehlo
