#include "compiler/ir/ops/assembly.h"

#include <utility>

#include "compiler/error.h"
#include "compiler/ir/ops/cache/cache.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

void requireAlike(Value first, Value other) {
  if (first.element() != other.element() || first.rank() != other.rank()) {
    fail("{} and {} differ in type or rank", first.type().text(), other.type().text());
  }
}

}  // namespace

Types Concat::infer(TypeRule& rule) const {
  Type type = rule.operand(0).type();
  normalizeAxis(axis, type.rank());
  for (size_t index = 1; index < rule.operands().size(); ++index) {
    const Value part = rule.operand(index);
    requireAlike(rule.operand(0), part);
    for (int other = 0; other < type.rank(); ++other) {
      Dim& extent = type.shape[other];
      extent = other == axis ? extent + part.dim(axis)
                             : rule.unify(extent, part.dim(other), "the extents of joined tensors");
    }
  }
  return {type};
}

void Concat::axes(Axes& axes) {
  axes.keepAll();
  axes.moveAll();
  axes.fix(axis);
  axes.followNumber(axis);
}

Value Concat::simplify(Builder& b, const Values& operands, const Type& result) const {
  Values parts = operands;
  std::erase_if(parts, [&](Value part) { return part.dim(axis) == 0; });
  if (parts.size() <= 1) return reshape(b, parts.empty() ? operands[0] : parts[0], result.shape);
  const auto* cached = producedBy<CachePart>(parts[0]);
  if (cached != nullptr && cached->axis == axis && parts.size() == 2) {
    return reshape(b, extendCachePart(b, parts[0], parts[1]), result.shape);
  }
  if (parts.size() == operands.size()) return {};
  return reshape(b, concat(b, parts, axis), result.shape);
}

void Pad::fields(Fields& field) const {
  field("before", before);
  field("after", after);
}

Types Pad::infer(TypeRule& rule) const {
  Type type = rule.operand(0).type();
  requireAlike(rule.operand(0), rule.operand(1));
  if (rule.operand(1).count() != 1) fail("the padding value must have one element");
  if (std::ssize(before) != type.rank() || after.size() != before.size()) {
    fail("the pads don't match the rank of {}", type.text());
  }
  for (int axis = 0; axis < type.rank(); ++axis) {
    rule.require(both(isAtMost(0, before[axis]), isAtMost(0, after[axis])),
                 "the pads {} and {} must not be negative", {before[axis], after[axis]});
    type.shape[axis] = before[axis] + type.shape[axis] + after[axis];
  }
  return {type};
}

void Pad::axes(Axes& axes) {
  axes.keepAll();
  axes.moveAll();
  axes.share(1);
  for (int axis = 0; axis < std::ssize(before); ++axis) {
    if (before[axis] != 0 || after[axis] != 0) axes.fix(axis);
  }
  axes.followList(before, 0);
  axes.followList(after, 0);
}

Value Pad::simplify(Builder& /*b*/, const Values& operands, const Type& /*result*/) const {
  return before == after && before == Shape(before.size(), 0) ? operands[0] : Value();
}

Types UpdateSlice::infer(TypeRule& rule) const {
  const Value x = rule.operand(0);
  const Value update = rule.operand(1);
  requireAlike(x, update);
  if (std::ssize(starts) != x.rank()) fail("the starts don't match {}", x.type().text());
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim end = starts[axis] + update.dim(axis);
    rule.require(both(isAtMost(0, starts[axis]), isAtMost(end, x.dim(axis))),
                 "positions {} to {} don't fit an axis of extent {}",
                 {starts[axis], end, x.dim(axis)});
  }
  return {x.type()};
}

void UpdateSlice::axes(Axes& axes) const {
  // It doesn't call itself aligned, since a transposed x could not be updated in place.
  axes.moveAll();
  for (int axis = 0; axis < std::ssize(starts); ++axis) {
    if (starts[axis] != 0 || axes.operand(0).dim(axis) != axes.operand(1).dim(axis)) continue;
    for (const size_t operand : {0, 1}) axes.keep(operand, axis, axis);
  }
}

Value concat(Builder& b, const Values& parts, int axis) {
  if (parts.empty() || !parts.front()) fail("there is nothing to join");
  return b.add(Concat{normalizeAxis(axis, parts.front().rank())}, parts);
}

Value pad(Builder& b, Value x, Value fill, Shape before, Shape after) {
  const Value aligned = reshape(b, fill, Shape(x.rank(), 1));
  return b.add(Pad{std::move(before), std::move(after)}, {x, aligned});
}

Value updateSlice(Builder& b, Value x, Value update, Shape starts) {
  return b.add(UpdateSlice{std::move(starts)}, {x, update});
}

}  // namespace rlx::compiler
