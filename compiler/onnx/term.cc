#include "compiler/onnx/term.h"

#include <utility>

#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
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

}  // namespace rlx::compiler
