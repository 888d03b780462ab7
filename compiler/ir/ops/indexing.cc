#include "compiler/ir/ops/indexing.h"

#include <algorithm>

#include "compiler/error.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

Value indicesOf(const TypeRule& rule) {
  const Value indices = rule.operand(1);
  if (indices.element() != ElementType::Int32 && indices.element() != ElementType::Int64) {
    fail("indices must be int32 or int64, not {}", nameOf(indices.element()));
  }
  return indices;
}

/// The shape of what tuples of indices pick.
Shape inferTuples(TypeRule& rule, int batchAxes) {
  const Value x = rule.operand(0);
  const Value indices = indicesOf(rule);
  if (batchAxes < 0 || batchAxes >= indices.rank() || batchAxes > x.rank()) {
    fail("{} and indices {} can't share {} batch axes", x.type().text(), indices.type().text(),
         batchAxes);
  }
  const Dim depth = indices.dim(-1);
  if (!depth.isConstant()) {
    fail(
        "the result's rank depends on the indices' last extent, {}\n  fix it with --dim or --shape",
        depth.text());
  }
  if (depth.constant() < 1 || depth.constant() > x.rank() - batchAxes) {
    fail("tuples of {} indices can't index {}", depth.constant(), x.type().text());
  }
  Shape shape(indices.shape().begin(), indices.shape().end() - 1);
  for (int axis = 0; axis < batchAxes; ++axis) {
    shape[axis] = rule.unify(shape[axis], x.dim(axis), "the batch extents of data and indices");
  }
  shape.insert(shape.end(), x.shape().begin() + batchAxes + depth.constant(), x.shape().end());
  return shape;
}

/// The shape of what indices along one axis pick.
Shape inferElements(TypeRule& rule, int axis) {
  const Value x = rule.operand(0);
  const Value indices = indicesOf(rule);
  normalizeAxis(axis, x.rank());
  if (indices.rank() != x.rank()) {
    fail("{} and indices {} differ in rank", x.type().text(), indices.type().text());
  }
  for (int other = 0; other < x.rank(); ++other) {
    if (other == axis) continue;
    rule.require(isAtMost(indices.dim(other), x.dim(other)),
                 "on axis {} the indices have extent {}, but the data has only {}",
                 {other, indices.dim(other), x.dim(other)});
  }
  return indices.shape();
}

Types inferScatter(TypeRule& rule, const Shape& picked, ScatterMode mode) {
  const Value x = rule.operand(0);
  const Value updates = rule.operand(2);
  TypeRule::requireElement(updates, x.element());
  if (!canScatter(mode, x.element()))
    fail("{} can't be scattered by {}", x.type().text(), nameOf(mode));
  if (updates.rank() != std::ssize(picked)) {
    fail("the updates have shape {}, but the indices pick {}", shapeText(updates.shape()),
         shapeText(picked));
  }
  for (int axis = 0; axis < updates.rank(); ++axis) {
    rule.unify(updates.dim(axis), picked[axis], "the extents of the updates and the indexed part");
  }
  return {x.type()};
}

/// The gather as a slice, if its indices are evenly spaced and don't cross from negative to
/// positive. Else null.
Value gatherAsSlice(Builder& b, Value x, const Shape& indices, int axis) {
  const Dim first = indices.front();
  const Dim last = indices.back();
  const Dim step = indices.size() > 1 ? indices[1] - first : 1;
  if (!step.isConstant() || step == 0) return {};
  for (size_t position = 1; position < indices.size(); ++position) {
    if (indices[position] - indices[position - 1] != step) return {};
  }
  const Dim extent = x.dim(axis);
  if (isLess(first, 0) != isLess(last, 0)) return {};
  const auto isInside = [&](Dim index) {
    return both(isAtMost(-extent, index), isLess(index, extent));
  };
  for (const Dim index : {first, last}) {
    b.require(isInside(index), "index {} is out of range for an axis of extent {}",
              {index, extent});
  }
  return sliceAxis(b, x, axis, select(isLess(first, 0), first + extent, first), std::ssize(indices),
                   step);
}

/// Does a scatter's arithmetic in the type that the kernels have for it.
Value scatter(Builder& b, const Op& op, ScatterMode mode, Value x, Value indices, Value updates) {
  if (canScatter(mode, x.element())) return b.add(op, {x, indices, updates});
  TypeRule::requireElement(updates, x.element());
  const ElementType wide = computeTypeOf(x.element());
  return cast(b, b.add(op, {cast(b, x, wide), indices, cast(b, updates, wide)}), x.element());
}

}  // namespace

Types Gather::infer(TypeRule& rule) const {
  Type type = rule.operand(0).type();
  normalizeAxis(axis, type.rank());
  const Shape& positions = indicesOf(rule).shape();
  type.shape.insert(type.shape.erase(type.shape.begin() + axis), positions.begin(),
                    positions.end());
  return {type};
}

void Gather::axes(Axes& axes) {
  const int positionAxes = axes.operand(1).rank();
  axes.allowNewAxis();
  axes.move(0);
  axes.keepLeading(0, axis);
  for (int inner = axis + 1; inner < axes.operand(0).rank(); ++inner) {
    axes.keep(0, inner, inner - 1 + positionAxes);
  }
  axes.share(1);
  for (int position = 0; position < positionAxes; ++position)
    axes.keep(1, position, axis + position);
  axes.followNumber(axis);
}

Value Gather::simplify(Builder& b, const Values& operands, const Type& result) const {
  const std::optional<Shape> indices = knownDims(operands[1]);
  if (!indices || indices->empty()) return {};
  // Differences of wilder indices could overflow, and the kernel refuses them anyway.
  const auto isWild = [](Dim index) {
    return index.isConstant() && (index.constant() > kMaxExtent || index.constant() < -kMaxExtent);
  };
  if (std::ranges::any_of(*indices, isWild)) return {};
  const Value slice = gatherAsSlice(b, operands[0], *indices, axis);
  return slice ? reshape(b, slice, result.shape) : Value();
}

Types GatherTuples::infer(TypeRule& rule) const {
  return {{rule.operand(0).element(), inferTuples(rule, batchAxes)}};
}

void GatherTuples::axes(Axes& axes) const {
  axes.move(0);
  axes.keepLeading(0, batchAxes);
  axes.keepLeading(1, axes.operand(1).rank() - 1);
}

Types GatherElements::infer(TypeRule& rule) const {
  return {{rule.operand(0).element(), inferElements(rule, axis)}};
}

void GatherElements::axes(Axes& axes) {
  axes.keepAll();
  axes.move(0);
  for (int other = 0; other < axes.operand(0).rank(); ++other) {
    if (other == axis || axes.operand(0).dim(other) != axes.operand(1).dim(other)) axes.fix(other);
  }
  axes.keep(1, axis, axis);
  axes.followNumber(axis);
}

void ScatterTuples::fields(Fields& field) const {
  field("batch_axes", batchAxes);
  field("mode", mode);
}

Types ScatterTuples::infer(TypeRule& rule) const {
  return inferScatter(rule, inferTuples(rule, batchAxes), mode);
}

void ScatterTuples::axes(Axes& axes) const {
  for (const size_t operand : {0, 1, 2}) {
    axes.keepLeading(operand, batchAxes);
    if (mode == ScatterMode::Replace && operand != 1) axes.move(operand);
  }
}

void ScatterElements::fields(Fields& field) const {
  field("axis", axis);
  field("mode", mode);
}

Types ScatterElements::infer(TypeRule& rule) const {
  return inferScatter(rule, inferElements(rule, axis), mode);
}

void ScatterElements::axes(Axes& axes) const {
  // It doesn't call itself aligned, since a transposed x could not be updated in place.
  for (const size_t operand : {0, 1, 2}) {
    if (mode == ScatterMode::Replace && operand != 1) axes.move(operand);
    for (int other = 0; other < axes.operand(0).rank(); ++other) {
      const bool isWhole = axes.operand(0).dim(other) == axes.operand(1).dim(other);
      if (other != axis && isWhole) axes.keep(operand, other, other);
    }
  }
}

Value gather(Builder& b, Value x, Value indices, int axis) {
  return b.add(Gather{normalizeAxis(axis, x.rank())}, {x, indices});
}

Value gatherTuples(Builder& b, Value x, Value indices, int batchAxes) {
  return b.add(GatherTuples{batchAxes}, {x, indices});
}

Value gatherElements(Builder& b, Value x, Value indices, int axis) {
  return b.add(GatherElements{normalizeAxis(axis, x.rank())}, {x, indices});
}

Value scatterTuples(Builder& b, Value x, Value indices, Value updates, ScatterMode mode,
                    int batchAxes) {
  return scatter(b, ScatterTuples{batchAxes, mode}, mode, x, indices, updates);
}

Value scatterElements(Builder& b, Value x, Value indices, Value updates, int axis,
                      ScatterMode mode) {
  return scatter(b, ScatterElements{normalizeAxis(axis, x.rank()), mode}, mode, x, indices,
                 updates);
}

}  // namespace rlx::compiler
