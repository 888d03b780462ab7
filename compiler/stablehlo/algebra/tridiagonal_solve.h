#pragma once

#include "compiler/compose/term.h"

namespace rlx::compiler::stablehlo {

/// Row i of the matrices is below[..., i], diagonal[..., i] and above[..., i].
struct Tridiagonal {
  Term below;
  Term diagonal;
  Term above;
};

struct TridiagonalSolution {
  Term x;
  Term pivots;
};

/// Elimination with partial pivoting, as LAPACK's gtsv: one loop down the rows, and one back up.
TridiagonalSolution solveTridiagonal(const Tridiagonal& a, Term rightSides);

}  // namespace rlx::compiler::stablehlo
