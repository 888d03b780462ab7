// Notation for batches of matrices, which lie along the last two axes.
#pragma once

#include "compiler/compose/term.h"
#include "compiler/ir/ops/algebra.h"

namespace rlx::compiler {

Term transposed(Term x);
/// The matrix product.
Term times(Term x, Value y);
/// The x for which a x = rightSides.
Term solved(Term a, Value rightSides, TriangularSolve op);
/// The x for which a' x = rightSides. `op` says how a is read.
Term solvedTransposed(Term a, Value rightSides, TriangularSolve op);

Term rowRange(Term x, Dim first, Dim count);
Term columnRange(Term x, Dim first, Dim count);
/// x among zeros, from that row and column on, in matrices of that size.
Term placed(Term x, Dim row, Dim column, Dim rows, Dim columns);

/// For each element, its column less its row, as an int64 matrix.
Term diagonalNumbers(Term x);
/// x on and below the diagonal of that number, and zeros elsewhere.
Term lowerPart(Term x, int diagonal = 0);
Term upperPart(Term x, int diagonal = 0);
/// Ones on the diagonal of one matrix like x.
Term identityLike(Term x);
/// Of square matrices.
Term diagonalOf(Term x);
/// Vectors as matrices of one row, or of one column.
Term asRow(Term vectors);
Term asColumn(Term vectors);
/// Sums along an axis, which is dropped.
Term sumAlong(Term x, int axis);

}  // namespace rlx::compiler
