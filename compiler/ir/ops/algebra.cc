#include "compiler/ir/ops/algebra.h"

#include "compiler/error.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

Value batchOperand(const TypeRule& rule, size_t index) {
  const Value x = rule.operand(index);
  if (x.rank() != 3 || !isFloat(x.element()) || x.element() != computeTypeOf(x.element())) {
    fail("expected float32 or float64 of rank 3, not {}", x.type().text());
  }
  return x;
}

Dim sizeOfSquare(TypeRule& rule, Value a) {
  rule.require(isEqual(a.dim(1), a.dim(2)), "a matrix of {} by {} is not square",
               {a.dim(1), a.dim(2)});
  return a.dim(2).isConstant() ? a.dim(2) : a.dim(1);
}

/// The axes before the last two.
Shape batchOf(Value x) {
  if (x.rank() < 2 || !isFloat(x.element())) {
    fail("expected floats with at least two axes, not {}", x.type().text());
  }
  return {x.shape().begin(), x.shape().end() - 2};
}

/// x repeated over `batch`, as the primitives take it.
Value asOperand(Builder& b, Value x, const Shape& batch) {
  Shape shape = batch;
  shape.insert(shape.end(), {x.dim(-2), x.dim(-1)});
  const Value repeated = broadcastTo(b, cast(b, x, computeTypeOf(x.element())), shape);
  return reshape(b, repeated, {product(batch), x.dim(-2), x.dim(-1)});
}

Value fromResult(Builder& b, Value result, Shape batch, ElementType element) {
  batch.insert(batch.end(), result.shape().begin() + 1, result.shape().end());
  return reshape(b, isFloat(result.element()) ? cast(b, result, element) : result, batch);
}

}  // namespace

void Factorize::fields(Fields& field) const {
  field("into", factorization);
  if (isFull) field("full", isFull);
  if (isValuesOnly) field("values_only", isValuesOnly);
  if (isTolerant) field("tolerant", isTolerant);
}

Types Factorize::infer(TypeRule& rule) const {
  const Value a = batchOperand(rule, 0);
  const ElementType element = a.element();
  const Dim batch = a.dim(0);
  const Dim rows = needsSquareMatrix(factorization) ? sizeOfSquare(rule, a) : a.dim(1);
  const Dim columns = needsSquareMatrix(factorization) ? rows : a.dim(2);
  const Dim steps = minOf(rows, columns);
  const Type whole{element, {batch, rows, columns}};
  const Type diagonal{element, {batch, steps}};
  const Type basis{element, {batch, rows, isFull ? rows : steps}};
  switch (factorization) {
    case Factorization::Cholesky: return {whole};
    case Factorization::Qr: return {basis, {element, {batch, basis.shape[2], columns}}};
    case Factorization::Lu:
      return {whole, {ElementType::Int64, {batch, rows}}, {ElementType::Int64, diagonal.shape}};
    case Factorization::SymmetricEigen:
      return isValuesOnly ? Types{diagonal} : Types{diagonal, whole};
    case Factorization::Reflectors: return {whole, diagonal};
    case Factorization::ReflectorProduct: {
      const Value taus = rule.operand(1);
      TypeRule::requireElement(taus, element);
      if (taus.rank() != 2) fail("expected taus of rank 2, not {}", taus.type().text());
      rule.unify(batch, taus.dim(0), "the batch extents");
      rule.unify(steps, taus.dim(1), "the numbers of reflections and of taus");
      return {basis};
    }
    case Factorization::Svd:
      if (isValuesOnly) return {diagonal};
      return {diagonal, basis, {element, {batch, isFull ? columns : steps, columns}}};
    case Factorization::Schur:
    case Factorization::Eigen:
      TypeRule::requireElement(a, ElementType::Float64);
      rule.unify(2 * rows, columns, "twice the rows and the columns of a complex matrix");
      return {factorization == Factorization::Schur ? whole : Type{element, {batch, rows, 2}},
              whole};
    case Factorization::Determinant: break;
  }
  return {{element, {batch}}};
}

void Factorize::axes(Axes& axes) {
  for (size_t index = 0; index < axes.operandCount(); ++index) axes.keepLeading(index, 1);
}

void TriangularSolve::fields(Fields& field) const {
  field("lower", lower);
  field("unit_diagonal", unitDiagonal);
  if (isTolerant) field("tolerant", isTolerant);
}

Types TriangularSolve::infer(TypeRule& rule) const {
  const Value a = batchOperand(rule, 0);
  const Value rightSides = batchOperand(rule, 1);
  TypeRule::requireElement(rightSides, a.element());
  rule.unify(a.dim(0), rightSides.dim(0), "the batch extents");
  rule.unify(sizeOfSquare(rule, a), rightSides.dim(1),
             "the sizes of the matrix and the right-hand sides");
  return {rightSides.type()};
}

void TriangularSolve::axes(Axes& axes) {
  axes.keepLeading(0, 1);
  axes.keepLeading(1, 1);
  axes.keep(1, 2, 2);
}

void Fourier::fields(Fields& field) const {
  field("bins", bins);
  field("inverse", inverse);
}

Types Fourier::infer(TypeRule& rule) const {
  const Value x = batchOperand(rule, 0);
  rule.require(either(isEqual(x.dim(2), 1), isEqual(x.dim(2), 2)),
               "a signal has a last axis of 1 (real) or 2 (complex), not {}", {x.dim(2)});
  return {{x.element(), {x.dim(0), bins, 2}}};
}

Values factorize(Builder& b, Value a, Factorize op) {
  const Shape batch = batchOf(a);
  Values results = b.addNode(op, {asOperand(b, a, batch)});
  for (Value& result : results) result = fromResult(b, result, batch, a.element());
  return results;
}

Value reflectorProduct(Builder& b, Value packed, Value taus, bool isFull) {
  TypeRule::requireElement(taus, packed.element());
  const Shape batch = batchOf(packed);
  const Value row = asOperand(b, unsqueeze(b, taus, -2), batch);
  const Values operands = {asOperand(b, packed, batch), reshape(b, row, {row.dim(0), row.dim(2)})};
  const Value basis = b.add(Factorize{Factorization::ReflectorProduct, isFull}, operands);
  return fromResult(b, basis, batch, packed.element());
}

Value triangularSolve(Builder& b, Value a, Value rightSides, TriangularSolve op) {
  TypeRule::requireElement(rightSides, a.element());
  Shape batch = batchOf(a);
  Shape other = batchOf(rightSides);
  if (batch.size() < other.size()) std::swap(batch, other);
  other.insert(other.begin(), batch.size() - other.size(), 1);
  for (size_t axis = 0; axis < batch.size(); ++axis) {
    batch[axis] = broadcastOf(batch[axis], other[axis]);
  }
  const Values operands = {asOperand(b, a, batch), asOperand(b, rightSides, batch)};
  return fromResult(b, b.add(op, operands), batch, a.element());
}

Value fourier(Builder& b, Value x, Fourier op) {
  const Shape batch = batchOf(x);
  return fromResult(b, b.add(op, {asOperand(b, x, batch)}), batch, x.element());
}

}  // namespace rlx::compiler
