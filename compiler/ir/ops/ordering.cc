#include "compiler/ir/ops/ordering.h"

#include <cmath>

#include "compiler/error.h"
#include "kernels/cpu/ordering/keys.h"

namespace rlx::compiler {
namespace {

Value orderableOperand(const TypeRule& rule) {
  const Value x = rule.operand(0);
  if (!cpu::isOrderable(x.element())) {
    fail("{} values can't be ordered\n  cast them to a wider type first", nameOf(x.element()));
  }
  return x;
}

}  // namespace

void ArgReduce::fields(Fields& field) const {
  field("axis", axis);
  field("greatest", greatest);
  field("last_index", lastIndex);
}

Types ArgReduce::infer(TypeRule& rule) const {
  const Value x = orderableOperand(rule);
  Shape shape = x.shape();
  shape[normalizeAxis(axis, x.rank())] = 1;
  rule.require(either(isLess(0, x.dim(axis)), isEqual(product(shape), 0)),
               "an empty axis has no greatest or least element");
  return {{ElementType::Int64, shape}};
}

void ArgReduce::axes(Axes& axes) {
  axes.keepAll();
  axes.fix(axis);
  axes.followNumber(axis);
}

void TopK::fields(Fields& field) const {
  field("axis", axis);
  field("k", k);
  field("descending", descending);
}

Types TopK::infer(TypeRule& rule) const {
  const Value x = orderableOperand(rule);
  const Requirement fits = requirementOn(k, x.dim(axis));
  rule.require(fits.condition, fits.message, fits.arguments);
  Shape shape = x.shape();
  shape[axis] = k;
  return {{x.element(), shape}, {ElementType::Int64, shape}};
}

void TopK::axes(Axes& axes) {
  axes.keepAll();
  axes.fix(axis);
  axes.followNumber(axis);
}

Requirement TopK::requirementOn(Dim k, Dim extent) {
  return {both(isAtMost(0, k), isAtMost(k, extent)),
          "K is {}, but must lie between 0 and the axis's extent, {}",
          {k, extent}};
}

void Histogram::fields(Fields& field) const {
  field("bins", bins);
  field("min", min);
  field("max", max);
}

Types Histogram::infer(TypeRule& rule) const {
  orderableOperand(rule);
  if (bins < 1 || bins > kMaxExtent) fail("a histogram can't have {} bins", bins);
  if (!std::isfinite(max - min) || min > max) {
    fail("the range from {} to {} must be finite and not decreasing", min, max);
  }
  return {{ElementType::Int64, {bins}}};
}

Value argMax(Builder& b, Value x, int axis) {
  return b.add(ArgReduce{normalizeAxis(axis, x.rank())}, {x});
}

Values sort(Builder& b, Value x, int axis, bool descending) {
  return b.addNode(TopK{normalizeAxis(axis, x.rank()), x.dim(axis), descending}, {x});
}

}  // namespace rlx::compiler
