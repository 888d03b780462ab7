#include "compiler/compose/term.h"

#include <utility>

#include "compiler/compose/sizes.h"
#include "compiler/error.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
inline namespace infix {
namespace {

Term combine(Function function, Term x, Operand y) {
  return {x.builder(), applyFunction(x.builder(), function, {x, y.beside(x)})};
}

/// With the operands swapped.
Term combineBackward(Function function, Term x, Operand y) {
  return combine(function, {x.builder(), y.beside(x)}, x);
}

}  // namespace

Term Term::like(double number) const {
  return {*builder_, scalarLike(*builder_, number, value_)};
}

Term Term::likeDim(Dim number) const {
  return {*builder_, dimScalar(*builder_, number, element())};
}

Term Term::as(ElementType element) const {
  return {*builder_, cast(*builder_, value_, element)};
}

Term Term::apply(Function function) const {
  return {*builder_, applyFunction(*builder_, function, {value_})};
}

Term Term::reshaped(Shape shape) const {
  return {*builder_, reshape(*builder_, value_, std::move(shape))};
}

Term operator+(Term x, Operand y) {
  return combine(Function::Add, x, y);
}

Term operator-(Term x, Operand y) {
  return combine(Function::Subtract, x, y);
}

Term operator-(double x, Term y) {
  return y.like(x) - y;
}

Term operator-(Term x) {
  return x.apply(Function::Negate);
}

Term operator*(Term x, Operand y) {
  return combine(Function::Multiply, x, y);
}

Term operator/(Term x, Operand y) {
  return combine(Function::Divide, x, y);
}

Term operator/(double x, Term y) {
  return y.like(x) / y;
}

Term operator%(Term x, Operand y) {
  return combine(Function::Modulo, x, y);
}

Term operator<(Term x, Operand y) {
  return combine(Function::Less, x, y);
}

Term operator<=(Term x, Operand y) {
  return combine(Function::LessOrEqual, x, y);
}

Term operator>(Term x, Operand y) {
  return combineBackward(Function::Less, x, y);
}

Term operator>=(Term x, Operand y) {
  return combineBackward(Function::LessOrEqual, x, y);
}

Term operator&(Term x, Operand y) {
  return combine(Function::And, x, y);
}

Term operator|(Term x, Operand y) {
  return combine(Function::Or, x, y);
}

Term equals(Term x, Operand y) {
  return combine(Function::Equal, x, y);
}

Term isSame(Term x, Term y) {
  if (!isFloat(x.element())) return equals(x, y);
  return equals(x, y) | (x.apply(Function::IsNan) & y.apply(Function::IsNan));
}

Term atLeast(Term x, Operand lowest) {
  return combine(Function::Max, x, lowest);
}

Term atMost(Term x, Operand highest) {
  return combine(Function::Min, x, highest);
}

Term clamped(Term x, Operand lowest, Operand highest) {
  return atMost(atLeast(x, lowest), highest);
}

Term choose(Term condition, Term whenTrue, Operand whenFalse) {
  Builder& b = condition.builder();
  return {b, where(b, condition, whenTrue, whenFalse.beside(whenTrue))};
}

Term positions(Builder& b, Dim length, ElementType element) {
  return Term(b, iota(b, length)).as(element);
}

Term integerVector(Builder& b, std::span<const int64_t> values) {
  return {b, constant(b, Tensor::fromIntegers(ElementType::Int64, {std::ssize(values)}, values))};
}

Term asReal(Builder& b, Value x) {
  const bool isWide = elementSize(x.element()) >= 4 && x.element() != ElementType::Float32;
  return Term(b, x).as(isWide ? ElementType::Float64 : ElementType::Float32);
}

Value fromReal(Term x, ElementType element) {
  return (isFloat(element) ? x : x.apply(Function::Round)).as(element);
}

Term entryOf(Term vector, Dim position) {
  Builder& b = vector.builder();
  return Term(b, sliceAxis(b, vector, 0, position, 1)).reshaped({});
}

Term checkedIndices(Term indices, Dim extent) {
  Builder& b = indices.builder();
  const Term wide = indices.as(ElementType::Int64);
  // A gather checks its indices, but counts negative ones from the end.
  return {b, gather(b, iota(b, extent), choose(wide >= 0, wide, wide.likeDim(extent)), 0)};
}

Dim extentFrom(Term number) {
  Builder& b = number.builder();
  return asExtent(b, readDims(b, number.as(ElementType::Int64)).front());
}

Value withExtent(Builder& b, Value x, int axis, Dim extent) {
  const Dim kept = minOf(extent, x.dim(axis));
  Shape after(x.rank(), 0);
  after[axis] = extent - kept;
  return pad(b, sliceAxis(b, x, axis, 0, kept), scalarLike(b, 0, x), Shape(x.rank(), 0), after);
}

Value withShape(Builder& b, Value x, std::string_view name, const Shape& shape) {
  if (x.rank() != std::ssize(shape)) {
    fail("{} is {}, but must have shape {}", name, x.type().text(), shapeText(shape));
  }
  for (int axis = 0; axis < x.rank(); ++axis) {
    b.require(isEqual(x.dim(axis), shape[axis]),
              text("axis {} of {} has extent {{}}, but must have {{}}", axis, name),
              {x.dim(axis), shape[axis]});
  }
  return reshape(b, x, shape);
}

}  // namespace infix
}  // namespace rlx::compiler
