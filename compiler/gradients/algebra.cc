// Gradients of triangular solves and Fourier transforms.
#include "compiler/ir/ops/algebra.h"

#include "compiler/compose/matrices.h"
#include "compiler/gradients/rules.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler::gradients {

void reversePrimitive(Step& step, const TriangularSolve& op) {
  Builder& b = step.builder();
  const Term byRightSides = solvedTransposed({b, step.operand(0)}, step.gradient(), op);
  if (step.needs(1)) step.pass(1, byRightSides);
  if (!step.needs(0)) return;
  const Term outer = -times(byRightSides, transposed({b, step.result()}));
  const int skipped = op.unitDiagonal ? 1 : 0;
  step.pass(0, op.lower ? lowerPart(outer, -skipped) : upperPart(outer, skipped));
}

/// The adjoint is the transform in the other direction, with zeros for the bins that were left out.
void reversePrimitive(Step& step, const Fourier& op) {
  Builder& b = step.builder();
  const Value x = step.operand(0);
  const Value gradient = step.gradient();
  const Value allBins =
      pad(b, gradient, scalarLike(b, 0, gradient), {0, 0, 0}, {0, x.dim(1) - op.bins, 0});
  step.pass(0, sliceAxis(b, fourier(b, allBins, {x.dim(1), !op.inverse}), 2, 0, x.dim(2)));
}

}  // namespace rlx::compiler::gradients
