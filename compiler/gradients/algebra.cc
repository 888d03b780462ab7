// Gradients of Cholesky, triangular solves and Fourier transforms.
#include "compiler/ir/ops/algebra.h"

#include "compiler/gradients/rules.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler::gradients {
namespace {

Value transposed(Builder& b, Value matrices) {
  return moveAxis(b, matrices, -1, -2);
}

/// One triangle of square matrices, with their diagonal times `diagonal`, and zeros in the other.
Value triangle(Builder& b, Value matrices, bool lower, double diagonal) {
  const Value column = iota(b, matrices.dim(-1));
  const Value row = unsqueeze(b, column, 1);
  const Value isInside = lower ? less(b, column, row) : less(b, row, column);
  const Value scaled = multiply(b, matrices, scalarLike(b, diagonal, matrices));
  return where(b, isInside, matrices, onlyWhere(b, equal(b, row, column), scaled));
}

/// The x for which a' x = rightSides, where `op` says how a is read.
Value solveTransposed(Builder& b, Value a, Value rightSides, TriangularSolve op) {
  op.lower = !op.lower;
  return triangularSolve(b, transposed(b, a), rightSides, op);
}

/// With p the lower triangle of l' g, its diagonal halved, a symmetric change of the matrix has the
/// gradient inverse(l') p inverse(l). Only the lower triangle is read, so that gets both halves.
void reverseCholesky(Step& step) {
  Builder& b = step.builder();
  const Value factor = step.result();
  const Value inner = triangle(b, matMul(b, transposed(b, factor), step.gradient()), true, 0.5);
  const Value half = solveTransposed(b, factor, inner, {});
  const Value whole = solveTransposed(b, factor, transposed(b, half), {});
  step.pass(0, triangle(b, add(b, whole, transposed(b, whole)), true, 0.5));
}

}  // namespace

void reversePrimitive(Step& step, const TriangularSolve& op) {
  Builder& b = step.builder();
  const Value byRightSides = solveTransposed(b, step.operand(0), step.gradient(), op);
  if (step.needs(1)) step.pass(1, byRightSides);
  if (!step.needs(0)) return;
  const Value outer = matMul(b, byRightSides, transposed(b, step.result()));
  const Value read = triangle(b, outer, op.lower, op.unitDiagonal ? 0 : 1);
  step.pass(0, applyFunction(b, Function::Negate, {read}));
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

void reversePrimitive(Step& step, const Factorize& op) {
  if (op.factorization != Factorization::Cholesky) failWithoutRule(Factorize::kName);
  reverseCholesky(step);
}

}  // namespace rlx::compiler::gradients
