#include "compiler/ir/ops/reduction.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "compiler/error.h"
#include "compiler/ir/dims/formulas.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

void requireFloat(Value x) {
  if (!isFloat(x.element())) fail("expected a floating-point tensor, not {}", x.type().text());
}

std::vector<int> ascendingAxes(std::vector<int> axes, int rank) {
  for (int& axis : axes) axis = normalizeAxis(axis, rank);
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return axes;
}

/// `value` as the one row that Norm takes, or null if it is absent or differs between rows.
Value sharedRow(Builder& b, Value value, Value x, int axis) {
  if (!value) return {};
  const Value aligned = withRank(b, value, x.rank());
  Shape shape = x.shape();
  for (int outer = 0; outer < axis; ++outer) {
    if (aligned.dim(outer) != 1) return {};
    shape[outer] = 1;
  }
  return reshape(b, broadcastTo(b, aligned, shape), {product(shape)});
}

/// Keeps a whole tensor of Dims symbolic, as the product of a shape is in many exports. Null for
/// anything else.
Value reduceDims(Builder& b, Reduction reduction, Value x, const Type& result) {
  const auto* known = producedBy<DimValues>(x);
  if (known == nullptr || known->values.size() < 2 || product(result.shape) != 1) return {};
  const bool isExtreme = reduction == Reduction::Max || reduction == Reduction::Min;
  // A narrower sum or product may wrap, which Dims don't.
  if (!isExtreme && result.element != ElementType::Int64) return {};
  Dim total = known->values.front();
  for (const Dim dim : std::span(known->values).subspan(1)) {
    try {
      switch (reduction) {
        case Reduction::Sum: total = total + dim; break;
        case Reduction::Product: total = total * dim; break;
        case Reduction::Max: total = maxOf(total, dim); break;
        case Reduction::Min: total = minOf(total, dim); break;
        default: return {};
      }
    } catch (const CompileError&) {
      return {};  // An overflow has a meaning in the graph's own type.
    }
  }
  if (!isExtreme && mayWrap(total, 64)) return {};
  return dimValues(b, {total}, Extents(result.rank(), 1), result.element);
}

}  // namespace

double identityOf(Reduction reduction, ElementType element) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  switch (reduction) {
    case Reduction::Product: return 1;
    case Reduction::Min: return kInfinity;
    case Reduction::Max: return element == ElementType::Bool ? 0 : -kInfinity;
    default: return 0;
  }
}

void Reduce::fields(Fields& field) const {
  field("reduction", reduction);
  field("axes", reducedAxes);
  field("element", element);
}

Types Reduce::infer(TypeRule& rule) const {
  const Value x = rule.operand(0);
  if (reducedAxes != ascendingAxes(reducedAxes, x.rank()))
    fail("the reduced axes must be ascending");
  if (element != x.element() && element != computeTypeOf(x.element())) {
    fail("reducing {} can't give {}", x.type().text(), nameOf(element));
  }
  Shape shape = x.shape();
  for (const int axis : reducedAxes) shape[axis] = 1;
  return {{element, shape}};
}

void Reduce::axes(Axes& axes) {
  axes.keepAll();
  for (const int axis : reducedAxes) {
    // A mean also counts its elements.
    reduction == Reduction::Mean
        ? axes.fix(axis)
        : axes.reduce(0, axis, identityOf(reduction, axes.operand(0).element()));
  }
  axes.followAscending(reducedAxes);
}

Value Reduce::simplify(Builder& b, const Values& operands, const Type& result) const {
  if (const Value folded = reduceDims(b, reduction, operands[0], result)) return folded;
  if (result.shape != operands[0].shape()) return {};
  if (reduction == Reduction::SumOfSquares || reduction == Reduction::SumOfAbsolutes) return {};
  return cast(b, operands[0], element);
}

void Cumulative::fields(Fields& field) const {
  field("reduction", reduction);
  field("axis", axis);
  field("exclusive", exclusive);
  field("reverse", reverse);
}

Types Cumulative::infer(TypeRule& rule) const {
  normalizeAxis(axis, rule.operand(0).rank());
  if (!hasRunningForm(reduction)) fail("there is no running {}", nameOf(reduction));
  return {rule.operand(0).type()};
}

void Cumulative::axes(Axes& axes) {
  std::optional<double> identity;
  if (reverse) identity = identityOf(reduction, axes.operand(0).element());
  axes.keepAll();
  axes.reduce(0, axis, identity);
  axes.followNumber(axis);
}

void Softmax::fields(Fields& field) const {
  field("axis", axis);
  field("logarithm", logarithm);
}

Types Softmax::infer(TypeRule& rule) const {
  requireFloat(rule.operand(0));
  normalizeAxis(axis, rule.operand(0).rank());
  return {rule.operand(0).type()};
}

void Softmax::axes(Axes& axes) {
  axes.keepAll();
  axes.reduce(0, axis, identityOf(Reduction::Max, axes.operand(0).element()));
  axes.followNumber(axis);
}

void Norm::fields(Fields& field) const {
  field("subtracts_mean", subtractsMean);
  field("epsilon", epsilon);
}

Types Norm::infer(TypeRule& rule) const {
  const Value x = rule.operand(0);
  requireFloat(x);
  const Dim length = x.dim(-1);
  for (const Value row : {rule.optionalOperand(1), rule.optionalOperand(2)}) {
    if (!row) continue;
    TypeRule::requireElement(row, x.element());
    if (row.rank() != 1) fail("a scale or bias must have rank 1, not {}", row.rank());
    rule.unify(length, row.dim(0), "the lengths of a normalized row and its scale or bias");
  }
  return {x.type()};
}

void Norm::axes(Axes& axes) {
  axes.allowNewAxis();
  axes.keepLeading(0, axes.operand(0).rank() - 1);
  axes.share(1);
  axes.share(2);
}

Value reduce(Builder& b, Value x, Reduction reduction, std::vector<int> axes) {
  return b.add(Reduce{reduction, ascendingAxes(std::move(axes), x.rank()), x.element()}, {x});
}

Value reduceWidened(Builder& b, Value x, Reduction reduction, std::vector<int> axes) {
  const ElementType element = computeTypeOf(x.element());
  return b.add(Reduce{reduction, ascendingAxes(std::move(axes), x.rank()), element}, {x});
}

Value dropAxes(Builder& b, Value x, const std::vector<int>& axes) {
  const std::vector<int> dropped = ascendingAxes(axes, x.rank());
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!std::ranges::binary_search(dropped, axis)) shape.push_back(x.dim(axis));
  }
  return reshape(b, x, shape);
}

Value cumulativeSum(Builder& b, Value x, int axis) {
  return b.add(Cumulative{Reduction::Sum, normalizeAxis(axis, x.rank())}, {x});
}

Value softmax(Builder& b, Value x, int axis) {
  return b.add(Softmax{normalizeAxis(axis, x.rank())}, {x});
}

Value logSoftmax(Builder& b, Value x, int axis) {
  return b.add(Softmax{.axis = normalizeAxis(axis, x.rank()), .logarithm = true}, {x});
}

Value normalize(Builder& b, Value x, Norm norm, int axis, Value scale, Value bias) {
  axis = normalizeAxis(axis, x.rank());
  Shape rows(x.shape().begin(), x.shape().begin() + axis);
  rows.push_back(product(std::span(x.shape()).subspan(axis)));
  const Value scaleRow = sharedRow(b, scale, x, axis);
  // The bias comes after the scale, so it stays outside where the scale must.
  const Value biasRow = scale && !scaleRow ? Value() : sharedRow(b, bias, x, axis);
  Value y = reshape(b, b.add(norm, {reshape(b, x, rows), scaleRow, biasRow}), x.shape());
  if (scale && !scaleRow) y = multiply(b, y, broadcastTo(b, scale, x.shape()));
  if (bias && !biasRow) y = add(b, y, broadcastTo(b, bias, x.shape()));
  return y;
}

std::vector<int> axisRange(int first, int end) {
  std::vector<int> axes(std::max(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

std::vector<AxisRun> runsOf(const std::vector<int>& axes, const Shape& shape) {
  std::vector<AxisRun> runs;
  bool isOpen = false;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 1) continue;
    const bool isReduced = std::ranges::binary_search(axes, axis);
    if (isReduced && !isOpen) runs.push_back({.first = axis});
    if (isReduced) runs.back().end = axis + 1;
    isOpen = isReduced;
  }
  return runs;
}

Shape shapeAround(const Shape& shape, AxisRun run) {
  const std::span dims(shape);
  return {product(dims.first(run.first)), product(dims.subspan(run.first, run.end - run.first)),
          product(dims.subspan(run.end))};
}

}  // namespace rlx::compiler
