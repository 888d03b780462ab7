#include "compiler/compose/matrices.h"

#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

Term rangeAlong(Term x, int axis, Dim first, Dim count) {
  return {x.builder(), sliceAxis(x.builder(), x, x.value().rank() + axis, first, count)};
}

}  // namespace

Term transposed(Term x) {
  return {x.builder(), moveAxis(x.builder(), x, -1, -2)};
}

Term times(Term x, Value y) {
  return {x.builder(), matMul(x.builder(), x, y)};
}

Term solved(Term a, Value rightSides, TriangularSolve op) {
  return {a.builder(), triangularSolve(a.builder(), a, rightSides, op)};
}

Term solvedTransposed(Term a, Value rightSides, TriangularSolve op) {
  op.lower = !op.lower;
  return solved(transposed(a), rightSides, op);
}

Term rowRange(Term x, Dim first, Dim count) {
  return rangeAlong(x, -2, first, count);
}

Term columnRange(Term x, Dim first, Dim count) {
  return rangeAlong(x, -1, first, count);
}

Term placed(Term x, Dim row, Dim column, Dim rows, Dim columns) {
  Shape before(x.value().rank() - 2, 0);
  Shape after = before;
  before.insert(before.end(), {row, column});
  after.insert(after.end(), {rows - row - x.value().dim(-2), columns - column - x.value().dim(-1)});
  return {x.builder(), pad(x.builder(), x, x.like(0), before, after)};
}

Term diagonalNumbers(Term x) {
  const auto along = [&](int axis) {
    return positions(x.builder(), x.value().dim(axis), ElementType::Int64);
  };
  return along(-1) - asColumn(along(-2));
}

Term lowerPart(Term x, int diagonal) {
  return choose(diagonalNumbers(x) <= diagonal, x, 0);
}

Term upperPart(Term x, int diagonal) {
  return choose(diagonalNumbers(x) >= diagonal, x, 0);
}

Term identityLike(Term x) {
  return equals(diagonalNumbers(x), 0).as(x.element());
}

Term diagonalOf(Term x) {
  Shape shape = x.value().shape();
  const Dim size = shape.back();
  shape.pop_back();
  shape.back() = size * size;
  const int axis = x.value().rank() - 2;
  return {x.builder(), sliceAxis(x.builder(), x.reshaped(shape), axis, 0, size, size + 1)};
}

Term asRow(Term vectors) {
  return {vectors.builder(), unsqueeze(vectors.builder(), vectors, vectors.value().rank() - 1)};
}

Term asColumn(Term vectors) {
  return {vectors.builder(), unsqueeze(vectors.builder(), vectors, vectors.value().rank())};
}

Term sumAlong(Term x, int axis) {
  Builder& b = x.builder();
  return {b, dropAxes(b, reduce(b, x, Reduction::Sum, {axis}), {axis})};
}

}  // namespace rlx::compiler
