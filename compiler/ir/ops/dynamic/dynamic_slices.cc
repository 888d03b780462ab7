#include "compiler/ir/ops/dynamic/dynamic_slices.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>

#include "compiler/error.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

bool isListed(const std::vector<int>& axes, int axis) {
  return std::ranges::binary_search(axes, axis);
}

bool isIndexType(ElementType element) {
  return element == ElementType::Int32 || element == ElementType::Int64;
}

void requireRank(Value x, const Shape& block) {
  if (std::ssize(block) != x.rank()) {
    fail("a block of shape {} can't lie in {}", shapeText(block), x.type().text());
  }
}

/// The operands from `firstStart` on are the starts.
void requireBlock(TypeRule& rule, const std::vector<int>& axes, const Shape& block,
                  size_t firstStart) {
  const Value x = rule.operand(0);
  requireRank(x, block);
  if (rule.operands().size() != firstStart + axes.size() ||
      std::ranges::adjacent_find(axes, std::greater_equal()) != axes.end() ||
      (!axes.empty() && (axes.front() < 0 || axes.back() >= x.rank()))) {
    fail("the starts don't match {}", x.type().text());
  }
  for (size_t index = firstStart; index < rule.operands().size(); ++index) {
    const Value start = rule.operand(index);
    if (start.rank() != 0 || !isIndexType(start.element())) {
      fail("a start must be an int32 or int64 scalar, not {}", start.type().text());
    }
  }
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!isListed(axes, axis)) {
      rule.unify(block[axis], x.dim(axis), "the extents of an axis without a start");
      continue;
    }
    rule.require(isAtMost(0, block[axis]), "the extent {} is negative", {block[axis]});
    rule.require(isAtMost(block[axis], x.dim(axis)),
                 "a block of {} doesn't fit axis {}, whose extent is {}",
                 {block[axis], axis, x.dim(axis)});
  }
}

/// Where the block lies along every axis, if all of the starts are constants or Dims.
std::optional<Shape> knownPlace(Value x, const Shape& block, const std::vector<int>& axes,
                                std::span<const Value> starts) {
  Shape place(x.rank(), 0);
  for (size_t index = 0; index < axes.size(); ++index) {
    const std::optional<Shape> start = knownDims(starts[index]);
    if (!start) return {};
    const int axis = axes[index];
    // The first clamp keeps the most extreme starts from overflowing in the second.
    place[axis] = minOf(clamp(start->front(), 0, kMaxExtent), x.dim(axis) - block[axis]);
  }
  return place;
}

Value asStart(Builder& b, Value given) {
  if (!given) return dimScalar(b, 0);
  if (!isInteger(given.element())) fail("starts must be integers, not {}", nameOf(given.element()));
  Value start = reshape(b, given, {});
  if (start.element() == ElementType::Uint64) {
    start = minimum(b, start, dimScalar(b, kMaxExtent, start.element()));
  }
  return isIndexType(start.element()) ? start : cast(b, start, ElementType::Int64);
}

/// Appends the starts of the axes that the block doesn't cover, and returns those axes.
std::vector<int> appendStarts(Builder& b, const Shape& block, const Values& starts,
                              Values& operands) {
  const Value x = operands.front();
  requireRank(x, block);
  if (std::ssize(starts) != x.rank()) fail("it has {} starts for {} axes", starts.size(), x.rank());
  std::vector<int> axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Value start = asStart(b, starts[axis]);
    if (block[axis] == x.dim(axis)) continue;
    axes.push_back(axis);
    operands.push_back(start);
  }
  return axes;
}

}  // namespace

void DynamicSlice::fields(Fields& field) const {
  field("axes", startAxes);
  field("shape", shape);
}

Types DynamicSlice::infer(TypeRule& rule) const {
  requireBlock(rule, startAxes, shape, 1);
  return {{rule.operand(0).element(), shape}};
}

void DynamicSlice::axes(Axes& axes) {
  axes.allowNewAxis();
  axes.move(0);
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (!isListed(startAxes, axis)) axes.keep(0, axis, axis);
  }
  for (size_t start = 1; start < axes.operandCount(); ++start) axes.share(start);
  axes.followAscending(startAxes);
  axes.followExtents(shape);
}

Value DynamicSlice::simplify(Builder& b, const Values& operands, const Type& /*result*/) const {
  const Value x = operands[0];
  const std::optional<Shape> place =
      knownPlace(x, shape, startAxes, std::span(operands).subspan(1));
  return place ? b.add(Slice{*place, Shape(x.rank(), 1), shape}, {x}) : Value();
}

Types DynamicUpdateSlice::infer(TypeRule& rule) const {
  TypeRule::requireElement(rule.operand(1), rule.operand(0).element());
  requireBlock(rule, startAxes, rule.operand(1).shape(), 2);
  return {rule.operand(0).type()};
}

void DynamicUpdateSlice::axes(Axes& axes) const {
  // It doesn't call itself aligned, since a transposed x could not be updated in place.
  for (const size_t operand : {0, 1}) {
    axes.move(operand);
    for (int axis = 0; axis < axes.operand(0).rank(); ++axis) {
      if (!isListed(startAxes, axis)) axes.keep(operand, axis, axis);
    }
  }
}

Value DynamicUpdateSlice::simplify(Builder& b, const Values& operands, const Type& result) const {
  const Value x = operands[0];
  const Value update = operands[1];
  if (update.shape() == result.shape) return update;
  const std::optional<Shape> place =
      knownPlace(x, update.shape(), startAxes, std::span(operands).subspan(2));
  return place ? updateSlice(b, x, update, *place) : Value();
}

Value dynamicSlice(Builder& b, Value x, const Values& starts, Shape shape) {
  Values operands = {x};
  std::vector<int> axes = appendStarts(b, shape, starts, operands);
  return b.add(DynamicSlice{std::move(axes), std::move(shape)}, operands);
}

Value dynamicUpdateSlice(Builder& b, Value x, Value update, const Values& starts) {
  Values operands = {x, update};
  std::vector<int> axes = appendStarts(b, update.shape(), starts, operands);
  return b.add(DynamicUpdateSlice{std::move(axes)}, operands);
}

Values startsOf(const Node& node) {
  const auto* read = node.as<DynamicSlice>();
  const std::vector<int>& axes =
      read != nullptr ? read->startAxes : node.as<DynamicUpdateSlice>()->startAxes;
  Values starts(node.operand(0).rank());
  size_t operand = node.operands.size() - axes.size();
  for (const int axis : axes) starts[axis] = node.operands[operand++];
  return starts;
}

Value clampedStarts(Builder& b, Value starts, Dim extent, Dim size) {
  const Value notNegative = maximum(b, cast(b, starts, ElementType::Int64), dimScalar(b, 0));
  return minimum(b, notNegative, dimScalar(b, extent - size));
}

}  // namespace rlx::compiler
