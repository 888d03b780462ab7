#include "compiler/passes/device/padded_body.h"

#include <algorithm>

#include "compiler/error.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/attention.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {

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
  if (node.as<Attention>() != nullptr) return attend(node);
  if (const auto* op = node.as<Reduce>(); op != nullptr && op->reduction == Reduction::Mean) {
    return mean(node);
  }
  return rewriteByAxes(node);
}

Value PaddedBody::rewriteByAxes(const Node& node) {
  // Of all that can fail on what the padding holds, only a division has a harmless operand.
  const bool divides = node.op.mayFail(node) && node.as<Elementwise>() != nullptr;
  if (node.results.size() != 1 || node.op.effect() != Effect::None ||
      (node.op.mayFail(node) && !divides) ||
      dims_.varies(node.op.fields(Fields::Purpose::FindDims).dims())) {
    refuse(node);
  }
  const Axes axes = node.op.axes(node.operands);
  Values operands = padded(node.operands);
  for (size_t index = 0; index < operands.size(); ++index) {
    const Value old = node.operands[index];
    for (int axis = 0; axis < std::ssize(axes.of(index).axes); ++axis) {
      const OperandAxis& use = axes.of(index).axes[axis];
      if (use.role == AxisRole::Kept && axes.of(index).isRepeated) {
        requireSteadyRepeat(old.dim(axis), node.result().dim(use.resultAxis));
      }
      if (!dims_.varies(old.dim(axis))) continue;
      if (use.role == AxisRole::Fixed) refuse(node);
      if (!use.identity) continue;
      const Value identity =
          cast(b_, scalar(b_, *use.identity, ElementType::Float64), old.element());
      operands[index] = fillAxis(operands[index], axis, old.dim(axis), identity);
    }
  }
  if (divides) operands[1] = filled(node.operand(1), scalarLike(b_, 1, node.operand(1)));
  return b_.add(node.op, operands);
}

Value PaddedBody::mean(const Node& node) {
  const Reduce& op = *node.as<Reduce>();
  const Value x = node.operand(0);
  Dim count = product(permute(x.shape(), op.reducedAxes));
  const Value elements = filled(x, scalarLike(b_, 0, x), op.reducedAxes);
  if (!dims_.varies(count)) return b_.add(op, {elements});
  const Value sum = reduceWidened(b_, elements, Reduction::Sum, op.reducedAxes);
  if (!isFloat(x.element())) count = maxOf(count, 1);
  return cast(b_, divide(b_, sum, cast(b_, tensorOf(count), sum.element())), op.element);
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
    if (dims_.varies(old.dim(axis))) value = fillAxis(value, axis, old.dim(axis), fill);
  }
  return value;
}

Value PaddedBody::fillAxis(Value value, int axis, Dim length, Value fill) {
  const Value places = positions(value.dim(axis), axis, value.rank());
  return where(b_, less(b_, places, tensorOf(length)), value, fill);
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
  for (int axis = 0; axis < std::ssize(shape); ++axis)
    requireSteadyRepeat(operand.dim(axis), shape[axis]);
}

void PaddedBody::requireSteadyRepeat(Dim extent, Dim repeated) const {
  if (extent == 1 || !dims_.varies({extent, repeated}) || dims_.agree(extent, repeated)) return;
  fail("it may repeat an extent of {} to {} on some trips", extent.text(), repeated.text());
}

void PaddedBody::refuse(const Node& node) {
  fail("its {} needs the exact length", node.op.name());
}

}  // namespace rlx::compiler
