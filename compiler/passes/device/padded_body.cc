#include "compiler/passes/device/padded_body.h"

#include <algorithm>
#include <limits>

#include "compiler/error.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/attention.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// The element that changes nothing in a reduction. A cast to an integer saturates.
Value identityOf(Builder& b, Reduction reduction, ElementType element) {
  double value = 0;
  if (reduction == Reduction::Product) value = 1;
  if (reduction == Reduction::Min) value = kInfinity;
  if (reduction == Reduction::Max && element != ElementType::Bool) value = -kInfinity;
  return cast(b, scalar(b, value, ElementType::Float64), element);
}

}  // namespace

void PaddedBody::rewrite(const Node& node) {
  const auto varies = [&](Value value) { return value && dims_.varies(value.shape()); };
  bool isSteady = std::ranges::none_of(node.operands, varies);
  forEachUsedSymbol(node, [&](Dim symbol) { isSteady = isSteady && !dims_.varies(symbol); });
  if (isSteady) return rewriter_.copy(node);
  const Value value = rewriteVarying(node);
  if (varies(node.result())) {
    padded_[node.result().id()] = reshape(b_, value, capacityOf(node.result().shape()));
  } else {
    rewriter_.replace(node.result(), value);
  }
}

Value PaddedBody::rewriteVarying(const Node& node) {
  if (const auto* count = node.as<Iota>()) return iota(b_, capacityOf(count->length));
  if (const auto* given = node.as<DimValues>()) {
    Values elements;
    for (const Dim dim : given->values) elements.push_back(withRank(b_, tensorOf(dim), 1));
    return cast(b_, reshape(b_, concat(b_, elements, 0), node.result().shape()), given->element);
  }
  if (const Value moved = rewriteMovement(node)) return moved;
  if (const Value computed = rewriteArithmetic(node)) return computed;
  refuse(node);
}

Value PaddedBody::rewriteMovement(const Node& node) {
  const Value x = node.operand(0);
  if (node.as<Transpose>() != nullptr || node.as<Bitcast>() != nullptr) {
    return b_.add(node.op, {padded(x)});
  }
  if (const auto* repeat = node.as<Broadcast>()) {
    requireSteadyBroadcast(x, repeat->shape);
    return broadcastTo(b_, padded(x), capacityOf(repeat->shape));
  }
  if (const auto* joined = node.as<Concat>()) {
    Shape extents;
    for (const Value part : node.operands) extents.push_back(part.dim(joined->axis));
    return join(padded(node.operands), extents, joined->axis);
  }
  if (const auto* target = node.as<Reshape>()) return reshapeAnyhow(x, target->shape);
  if (node.as<Slice>() != nullptr) return slice(node);
  if (node.as<Pad>() != nullptr) return padEdges(node);
  if (node.as<UpdateSlice>() != nullptr) return update(node);
  if (const auto* picked = node.as<Gather>()) return gatherAlong(node, picked->axis);
  if (const auto* picked = node.as<GatherElements>()) return gatherAlong(node, picked->axis);
  return {};
}

Value PaddedBody::rewriteArithmetic(const Node& node) {
  if (node.as<Elementwise>() != nullptr) return elementwise(node);
  if (node.as<Attention>() != nullptr) return attend(node);
  if (node.as<MatMul>() != nullptr) return multiplyMatrices(node);
  if (node.as<Reduce>() != nullptr) return reduceElements(node);
  const Value x = node.operand(0);
  if (const auto* shares = node.as<Softmax>()) {
    const Value nothing = identityOf(b_, Reduction::Max, x.element());
    return b_.add(node.op, {filled(x, nothing, {shares->axis})});
  }
  if (const auto* running = node.as<Cumulative>()) {
    const Value nothing = identityOf(b_, running->reduction, x.element());
    return b_.add(node.op, {running->reverse ? filled(x, nothing, {running->axis}) : padded(x)});
  }
  if (node.as<Norm>() != nullptr && !dims_.varies(x.dim(-1))) {
    return b_.add(node.op, padded(node.operands));
  }
  return {};
}

Value PaddedBody::elementwise(const Node& node) {
  for (const Value x : node.operands) requireSteadyBroadcast(x, node.result().shape());
  Values operands = padded(node.operands);
  if (node.op.mayFail(node)) {
    const Value divisor = node.operand(1);
    operands[1] = filled(divisor, scalarLike(b_, 1, divisor));
  }
  return b_.add(node.op, operands);
}

Value PaddedBody::reduceElements(const Node& node) {
  Reduce op = *node.as<Reduce>();
  const Value x = node.operand(0);
  const Value elements = filled(x, identityOf(b_, op.reduction, x.element()), op.axes);
  Dim count = 1;
  for (const int axis : op.axes) count = count * x.dim(axis);
  if (op.reduction != Reduction::Mean || !dims_.varies(count)) return b_.add(op, {elements});
  const Value sum = reduceWidened(b_, elements, Reduction::Sum, op.axes);
  if (!isFloat(x.element())) count = maxOf(count, 1);
  return cast(b_, divide(b_, sum, cast(b_, tensorOf(count), sum.element())), op.element);
}

Value PaddedBody::multiplyMatrices(const Node& node) {
  const Value left = node.operand(0);
  const Value right = node.operand(1);
  const Shape& result = node.result().shape();
  for (const Value x : {left, right}) requireSteadyBroadcast(x, {result.begin(), result.end() - 2});
  const Value zero = scalarLike(b_, 0, left);
  return b_.add(node.op,
                {filled(left, zero, {left.rank() - 1}), filled(right, zero, {right.rank() - 2})});
}

Value PaddedBody::attend(const Node& node) {
  Attention op = *node.as<Attention>();
  const Value q = node.operand(0);
  const Value k = node.operand(1);
  if (dims_.varies({q.dim(1), k.dim(1), q.dim(3)})) refuse(node);
  for (const Value mask : op.maskInputs(node.operands)) {
    requireSteadyBroadcast(mask, {q.dim(0), q.dim(1), q.dim(2), k.dim(2)});
  }
  Values operands = padded(node.operands);
  if (dims_.varies(k.dim(2))) {
    op.countsKeys = true;
    operands.push_back(tensorOf(k.dim(2)));
  }
  return b_.add(op, operands);
}

Value PaddedBody::padded(Value old) const {
  return old && dims_.varies(old.shape()) ? padded_.at(old.id()) : rewriter_.mapped(old);
}

Values PaddedBody::padded(const Values& old) const {
  Values values;
  for (const Value value : old) values.push_back(padded(value));
  return values;
}

Value PaddedBody::filled(Value old, Value fill, const std::vector<int>& axes) {
  Value value = padded(old);
  for (const int axis : axes) {
    if (!dims_.varies(old.dim(axis))) continue;
    const Value places = positions(value.dim(axis), axis, value.rank());
    value = where(b_, less(b_, places, tensorOf(old.dim(axis))), value, fill);
  }
  return value;
}

Value PaddedBody::filled(Value old, Value fill) {
  return filled(old, fill, axisRange(0, old.rank()));
}

Dim PaddedBody::capacityOf(Dim extent) const {
  const std::optional<Dim> capacity = dims_.greatest(extent);
  if (!capacity) fail("nothing bounds its extent {}", extent.text());
  return *capacity;
}

Shape PaddedBody::capacityOf(const Shape& shape) const {
  Shape capacity;
  for (const Dim extent : shape) capacity.push_back(capacityOf(extent));
  return capacity;
}

Value PaddedBody::positions(Dim count, int axis, int rank) {
  Shape shape(rank, 1);
  shape[axis] = count;
  return reshape(b_, iota(b_, count), shape);
}

void PaddedBody::requireSteadyBroadcast(Value operand, const Shape& shape) const {
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    const Dim extent = operand.dim(axis);
    if (extent == 1 || !dims_.varies({extent, shape[axis]}) || dims_.agree(extent, shape[axis])) {
      continue;
    }
    fail("it may repeat an extent of {} to {} on some trips", extent.text(), shape[axis].text());
  }
}

void PaddedBody::refuse(const Node& node) {
  fail("its {} needs the exact length", node.op.name());
}

}  // namespace rlx::compiler
