// Infix notation for the importers of operators that are defined by long formulas.
#pragma once

#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"

namespace rlx::compiler {
// Apart from the Term of polynomials.
inline namespace infix {

/// A value that knows its builder. Operands broadcast as in NumPy.
class Term {
 public:
  Term(Builder& b, Value value) : builder_(&b), value_(value) {}

  operator Value() const { return value_; }  // Implicit, so that a term goes wherever a value does.
  Value value() const { return value_; }
  Builder& builder() const { return *builder_; }
  ElementType element() const { return value_.element(); }

  /// A scalar of this term's element type.
  Term like(double number) const;
  Term likeDim(Dim number) const;
  Term as(ElementType element) const;
  Term apply(Function function) const;
  Term reshaped(Shape shape) const;

 private:
  Builder* builder_;
  Value value_;
};

/// The other side of an operator. A number takes the element type of the term that it meets.
class Operand {
 public:
  Operand(Term term) : value_(term) {}
  Operand(Value value) : value_(value) {}
  Operand(double number) : number_(number) {}

  Value beside(Term term) const { return value_ ? value_ : term.like(number_).value(); }

 private:
  Value value_;
  double number_ = 0;
};

Term operator+(Term x, Operand y);
Term operator-(Term x, Operand y);
Term operator-(double x, Term y);
Term operator-(Term x);
Term operator*(Term x, Operand y);
Term operator/(Term x, Operand y);
Term operator/(double x, Term y);
/// Has the sign of the divisor.
Term operator%(Term x, Operand y);
Term operator<(Term x, Operand y);
Term operator<=(Term x, Operand y);
Term operator>(Term x, Operand y);
Term operator>=(Term x, Operand y);
Term operator&(Term x, Operand y);
Term operator|(Term x, Operand y);
Term equals(Term x, Operand y);
/// As `equals`, but NaN equals NaN.
Term isSame(Term x, Term y);
Term atLeast(Term x, Operand lowest);
Term atMost(Term x, Operand highest);
Term clamped(Term x, Operand lowest, Operand highest);
Term choose(Term condition, Term whenTrue, Operand whenFalse);

/// 0, 1, 2 and so on, in any number type.
Term positions(Builder& b, Dim length, ElementType element);
Term integerVector(Builder& b, std::span<const int64_t> values);
/// x in the float type that arithmetic on it is carried out in. Wide integers take float64.
Term asReal(Builder& b, Value x);
/// Back to `element`. Integers are rounded and saturate.
Value fromReal(Term x, ElementType element);
/// The element at one position of a vector, as a scalar.
Term entryOf(Term vector, Dim position);
/// The indices as int64. One outside [0, extent) fails the run.
Term checkedIndices(Term indices, Dim extent);
/// A scalar of any number type as an extent.
Dim extentFrom(Term number);
/// x cut off, or padded with zeros, so that the axis has that extent.
Value withExtent(Builder& b, Value x, int axis, Dim extent);
/// x, required to have that shape. `name` is what errors call it.
Value withShape(Builder& b, Value x, std::string_view name, const Shape& shape);

}  // namespace infix
}  // namespace rlx::compiler
