#include "compiler/ir/ops/views.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "compiler/error.h"
#include "compiler/ir/ops/constants.h"

namespace rlx::compiler {
namespace {

void requireExtents(TypeRule& rule, const Shape& shape) {
  for (const Dim extent : shape) {
    rule.require(isAtMost(0, extent), "the extent {} is negative", {extent});
  }
}

/// The operand of the node that made `value`.
Value sourceOf(Value value) {
  return value.producer()->operands.front();
}

}  // namespace

Types Reshape::infer(TypeRule& rule) const {
  const Value x = rule.operand(0);
  requireExtents(rule, shape);
  rule.require(isEqual(x.count(), product(shape)), "{} elements can't be reshaped to {}",
               {x.count(), product(shape)});
  return {{x.element(), shape}};
}

void Reshape::axes(Axes& axes) {
  const Shape& source = axes.operand(0).shape();
  axes.allowNewAxis();
  axes.move(0);
  axes.keepLeading(0, static_cast<int>(std::ranges::mismatch(source, shape).in1 - source.begin()));
  axes.followExtents(shape);
}

Value Reshape::simplify(Builder& b, const Values& operands, const Type& /*result*/) const {
  const Value x = operands[0];
  if (x.shape() == shape) return x;
  if (producedBy<Reshape>(x) != nullptr) return reshape(b, sourceOf(x), shape);
  const std::optional<Extents> extents = constantsOf(shape);
  if (!extents) return {};
  if (const auto* dims = producedBy<DimValues>(x)) {
    return dimValues(b, dims->values, *extents, dims->element);
  }
  const Tensor* tensor = constantOf(x);
  if (tensor == nullptr) return {};
  if (const auto strides = reshapedStrides(x.shape(), shapeOf(tensor->strides()), shape)) {
    return constant(b, tensor->view(*extents, *constantsOf(*strides)));
  }
  // A broadcast constant is left to `fold`, which limits how far it may grow.
  if (tensor->withoutRepeats().count() != tensor->count()) return {};
  return constant(b, tensor->reshaped(*extents));
}

Types Transpose::infer(TypeRule& rule) const {
  const Value x = rule.operand(0);
  if (!std::ranges::is_permutation(permutation, identityPermutation(x.rank()))) {
    fail("{} is not a permutation of the axes of {}",
         shapeText(Shape(permutation.begin(), permutation.end())), x.type().text());
  }
  return {{x.element(), permute(x.shape(), permutation)}};
}

void Transpose::axes(Axes& axes) {
  axes.allowNewAxis();
  axes.move(0);
  for (int axis = 0; axis < std::ssize(permutation); ++axis) axes.keep(0, permutation[axis], axis);
  axes.followOrder(permutation);
}

Value Transpose::simplify(Builder& b, const Values& operands, const Type& /*result*/) const {
  const Value x = operands[0];
  if (std::ranges::is_sorted(permutation)) return x;
  if (const auto* inner = producedBy<Transpose>(x)) {
    return transpose(b, sourceOf(x), permute(inner->permutation, permutation));
  }
  const Tensor* tensor = constantOf(x);
  if (tensor == nullptr) return {};
  return constant(b, tensor->view(permute(tensor->shape(), permutation),
                                  permute(tensor->strides(), permutation)));
}

void Slice::fields(Fields& field) const {
  field("starts", starts);
  field("steps", steps);
  field("shape", shape);
}

Types Slice::infer(TypeRule& rule) const {
  const Value x = rule.operand(0);
  if (std::ssize(starts) != x.rank() || steps.size() != starts.size() ||
      shape.size() != starts.size()) {
    fail("a slice of {} has another rank", x.type().text());
  }
  requireExtents(rule, shape);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim last = starts[axis] + (shape[axis] - 1) * steps[axis];
    for (const Dim position : {starts[axis], last}) {
      const Dim isInside = both(isAtMost(0, position), isLess(position, x.dim(axis)));
      // Symbolic positions are their maker's duty: few could be proved, and none may be wrong.
      if (shape[axis].range().lower > 0 && isInside == 0) {
        fail("position {} is outside an axis of extent {}", position.text(), x.dim(axis).text());
      }
    }
  }
  return {{x.element(), shape}};
}

void Slice::axes(Axes& axes) {
  axes.keepAll();
  axes.move(0);
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (starts[axis] != 0 || steps[axis] != 1 || shape[axis] != axes.operand(0).dim(axis))
      axes.fix(axis);
  }
  axes.followList(starts, 0);
  axes.followList(steps, 1);
  axes.followExtents(shape);
}

Value Slice::simplify(Builder& b, const Values& operands, const Type& /*result*/) const {
  const Value x = operands[0];
  if (shape == x.shape() && starts == Shape(x.rank(), 0) && steps == Shape(x.rank(), 1)) return x;
  if (const auto* inner = producedBy<Slice>(x)) {
    Slice merged = *this;
    for (int axis = 0; axis < x.rank(); ++axis) {
      merged.starts[axis] = inner->starts[axis] + starts[axis] * inner->steps[axis];
      merged.steps[axis] = steps[axis] * inner->steps[axis];
    }
    return b.add(merged, {sourceOf(x)});
  }
  const Tensor* tensor = constantOf(x);
  const std::optional<Extents> extents = constantsOf(shape);
  if (tensor == nullptr || !extents || !constantsOf(starts) || !constantsOf(steps)) return {};
  Extents strides = tensor->strides();
  Dim offset = 0;
  for (int axis = 0; axis < x.rank(); ++axis) {
    offset = offset + starts[axis] * strides[axis];
    strides[axis] = (steps[axis] * strides[axis]).constant();
  }
  return constant(b, tensor->view(*extents, strides, offset.constant()));
}

Types Broadcast::infer(TypeRule& rule) const {
  requireExtents(rule, shape);
  rule.requireBroadcastable(rule.operand(0).shape(), shape);
  return {{rule.operand(0).element(), shape}};
}

void Broadcast::axes(Axes& axes) {
  axes.keepAll();
  axes.move(0);
  axes.repeat(0);
  axes.followExtents(shape);
}

Value Broadcast::simplify(Builder& b, const Values& operands, const Type& /*result*/) const {
  const Value x = operands[0];
  if (x.shape() == shape) return x;
  if (producedBy<Broadcast>(x) != nullptr) return broadcastTo(b, sourceOf(x), shape);
  const Tensor* tensor = constantOf(x);
  const std::optional<Extents> extents = constantsOf(shape);
  if (tensor == nullptr || !extents) return {};
  Extents strides = tensor->strides();
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.dim(axis) == 1) strides[axis] = 0;
  }
  return constant(b, tensor->view(*extents, strides));
}

Types Bitcast::infer(TypeRule& rule) const {
  const Value x = rule.operand(0);
  if (elementSize(x.element()) != elementSize(element)) {
    fail("{} and {} differ in size", nameOf(x.element()), nameOf(element));
  }
  return {{element, x.shape()}};
}

Value Bitcast::simplify(Builder& /*b*/, const Values& operands, const Type& /*result*/) const {
  return operands[0].element() == element ? operands[0] : Value();
}

bool isView(const Node& node) {
  return node.as<Reshape>() != nullptr || node.as<Transpose>() != nullptr ||
         node.as<Slice>() != nullptr || node.as<Broadcast>() != nullptr ||
         node.as<Bitcast>() != nullptr;
}

bool selectsFromFirst(const Node& node) {
  const Axes axes = node.op.axes(node.operands);
  for (size_t index = 0; index < node.operands.size(); ++index) {
    if (axes.of(index).isMoved != (index == 0)) return false;
  }
  return !node.operands.empty();
}

Value reshape(Builder& b, Value x, Shape shape) {
  if (x.shape() == shape) return x;
  return b.add(Reshape{std::move(shape)}, {x});
}

Value transpose(Builder& b, Value x, Permutation permutation) {
  return b.add(Transpose{std::move(permutation)}, {x});
}

Value moveAxis(Builder& b, Value x, int from, int to) {
  from = normalizeAxis(from, x.rank());
  Permutation permutation = identityPermutation(x.rank());
  permutation.erase(permutation.begin() + from);
  permutation.insert(permutation.begin() + normalizeAxis(to, x.rank()), from);
  return transpose(b, x, permutation);
}

Value sliceAxis(Builder& b, Value x, int axis, Dim start, Dim extent, Dim step) {
  axis = normalizeAxis(axis, x.rank());
  Slice slice{Shape(x.rank(), 0), Shape(x.rank(), 1), x.shape()};
  slice.starts[axis] = start;
  slice.steps[axis] = step;
  slice.shape[axis] = extent;
  return b.add(slice, {x});
}

Value broadcastTo(Builder& b, Value x, Shape shape) {
  const Value aligned = withRank(b, x, static_cast<int>(shape.size()));
  return b.add(Broadcast{std::move(shape)}, {aligned});
}

Value withRank(Builder& b, Value x, int rank) {
  if (rank < x.rank()) fail("{} can't be broadcast to rank {}", x.type().text(), rank);
  Shape shape = x.shape();
  shape.insert(shape.begin(), rank - x.rank(), 1);
  return reshape(b, x, shape);
}

Value unsqueeze(Builder& b, Value x, int axis) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + normalizeAxis(axis, x.rank() + 1), 1);
  return reshape(b, x, shape);
}

Value squeeze(Builder& b, Value x, int axis) {
  axis = normalizeAxis(axis, x.rank());
  b.require(isEqual(x.dim(axis), 1), "axis {} has extent {}, so it can't be squeezed",
            {axis, x.dim(axis)});
  Shape shape = x.shape();
  shape.erase(shape.begin() + axis);
  return reshape(b, x, shape);
}

Value flatten(Builder& b, Value x, int axis) {
  if (axis < 0 || axis > x.rank()) fail("axis {} is out of range for rank {}", axis, x.rank());
  const std::span<const Dim> shape = x.shape();
  return reshape(b, x, {product(shape.first(axis)), product(shape.subspan(axis))});
}

Permutation identityPermutation(int rank) {
  Permutation permutation(rank);
  std::iota(permutation.begin(), permutation.end(), 0);
  return permutation;
}

Permutation inverse(const Permutation& permutation) {
  Permutation result(permutation.size());
  for (int axis = 0; axis < std::ssize(permutation); ++axis) result[permutation[axis]] = axis;
  return result;
}

Shape denseStrides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (auto axis = std::ssize(shape) - 1; axis > 0; --axis) {
    strides[axis - 1] = strides[axis] * shape[axis];
  }
  return strides;
}

std::optional<Shape> reshapedStrides(const Shape& shape, const Shape& strides,
                                     const Shape& target) {
  // Axes that follow each other in memory form a run, innermost first. Runs can be cut anew.
  struct Run {
    Dim extent;
    Dim stride;
  };
  std::vector<Run> runs;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    if (!runs.empty() && strides[axis] == runs.back().extent * runs.back().stride) {
      runs.back().extent = runs.back().extent * shape[axis];
    } else {
      runs.push_back({shape[axis], strides[axis]});
    }
  }
  if (runs.empty() || product(shape) == 0) runs = {{1, 1}};

  Shape result(target.size());
  size_t run = 0;
  Dim covered = 1;
  for (size_t axis = target.size(); axis-- > 0;) {
    result[axis] = runs[run].stride * covered;
    covered = covered * target[axis];
    if (covered == runs[run].extent && run + 1 < runs.size()) {
      ++run;
      covered = 1;
    }
  }
  if (run + 1 < runs.size()) return {};
  return result;
}

}  // namespace rlx::compiler
