#include "compiler/gradients/rules.h"

#include "compiler/error.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/elementwise.h"

namespace rlx::compiler::gradients {

void Step::passSummed(size_t index, Value gradient) {
  pass(index, sumTo(builder(), gradient, node_.operand(index).shape()));
}

Value Step::widenedValue(Value old) const {
  const Value value = rewriter_.mapped(old);
  return value && isFloat(value.element()) ? widened(builder(), value) : value;
}

void failWithoutRule(std::string_view name) {
  fail("there is no rule for {}", name);
}

Value onlyWhere(Builder& b, Value condition, Value x) {
  return where(b, condition, x, scalarLike(b, 0, x));
}

Value unlessZero(Builder& b, Value guard, Value x) {
  return where(b, isZero(b, guard), scalarLike(b, 0, x), x);
}

Value isZero(Builder& b, Value x) {
  return equal(b, x, scalarLike(b, 0, x));
}

Value withoutZeros(Builder& b, Value x) {
  return where(b, isZero(b, x), scalarLike(b, 1, x), x);
}

Value productOfOthers(Builder& b, Value x, Value nonZeroProduct, Value zeros) {
  const Value noOtherIsZero = equal(b, zeros, cast(b, isZero(b, x), zeros.element()));
  return onlyWhere(b, noOtherIsZero, divide(b, nonZeroProduct, withoutZeros(b, x)));
}

}  // namespace rlx::compiler::gradients
