// The rules of PaddedBody for primitives that move elements. Where a view can't do it, because the
// places depend on the trip, indices are computed.
#include <algorithm>

#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/views.h"
#include "compiler/passes/device/padded_body.h"

namespace rlx::compiler {
namespace {

/// Only the indices that the result's padding has can lie outside the axis.
Value gatherNearest(Builder& b, Value x, Value indices, int axis) {
  const Value last = dimScalar(b, x.dim(axis) - 1);
  return gather(b, x, minimum(b, maximum(b, indices, dimScalar(b, 0)), last), axis);
}

/// For each axis of `shape` that varies, how many rows along it there are in `laidOut`.
Shape rowCounts(const TripDims& dims, const Shape& shape, const Shape& laidOut) {
  Shape counts;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (dims.varies(shape[axis])) counts.push_back(product(std::span(laidOut).first(axis)));
  }
  return counts;
}

}  // namespace

Value PaddedBody::rewriteMovement(const Node& node) {
  const Value x = node.operand(0);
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

Value PaddedBody::slice(const Node& node) {
  const Slice& op = *node.as<Slice>();
  Value x = padded(node.operand(0));
  std::vector<int> moving;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim extent = op.shape[axis];
    const Dim capacity = capacityOf(extent);
    // What some trip takes is inside x. An extent that never rises was checked on the first.
    const bool isTaken = dims_.trendOf(extent) != Trend::Unknown;
    if (isTaken && !dims_.varies({op.starts[axis], op.steps[axis]})) {
      x = sliceAxis(b_, x, axis, op.starts[axis], capacity, op.steps[axis]);
    } else {
      moving.push_back(axis);
    }
  }
  for (const int axis : moving) {
    const Value steps =
        multiply(b_, iota(b_, capacityOf(op.shape[axis])), tensorOf(op.steps[axis]));
    x = gatherNearest(b_, x, add(b_, steps, tensorOf(op.starts[axis])), axis);
  }
  return x;
}

Value PaddedBody::reshapeAnyhow(Value x, const Shape& target) {
  const Value source = padded(x);
  const Shape capacity = capacityOf(target);
  // Rows that are padded at their ends alone may be cut anew.
  if (rowCounts(dims_, x.shape(), x.shape()) == rowCounts(dims_, target, target) &&
      rowCounts(dims_, x.shape(), source.shape()) == rowCounts(dims_, target, capacity) &&
      source.count() == product(capacity)) {
    return reshape(b_, source, capacity);
  }
  const int rank = static_cast<int>(target.size());
  Value number = withRank(b_, dimScalar(b_, 0), rank);
  for (int axis = 0; axis < rank; ++axis) {
    const Value stride = tensorOf(product(std::span(target).subspan(axis + 1)));
    number = add(b_, number, multiply(b_, positions(capacity[axis], axis, rank), stride));
  }
  // Each whole row before an element has left its padding out of the element's number.
  Value offset = number;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!dims_.varies(x.dim(axis)) || product(std::span(x.shape()).first(axis)) == 1) continue;
    const Dim rowElements = product(std::span(x.shape()).subspan(axis));
    const Dim stride = product(std::span(source.shape()).subspan(axis + 1));
    const Value rows = divide(b_, number, tensorOf(maxOf(rowElements, 1)));
    const Value padding = tensorOf((source.dim(axis) - x.dim(axis)) * stride);
    offset = add(b_, offset, multiply(b_, rows, padding));
  }
  return gatherNearest(b_, reshape(b_, source, {source.count()}), offset, 0);
}

Value PaddedBody::join(const Values& parts, const Shape& extents, int axis) {
  const Value all = concat(b_, parts, axis);
  Dim total = 0;
  for (const Dim extent : extents) total = total + extent;
  const Dim capacity = capacityOf(total);
  if (!dims_.varies({extents.begin(), extents.end() - 1}) && all.dim(axis) == capacity) return all;
  const Value places = iota(b_, capacity);
  Value indices = places;
  Dim start = 0;
  Dim paddedStart = 0;
  for (size_t part = 1; part < parts.size(); ++part) {
    start = start + extents[part - 1];
    paddedStart = paddedStart + parts[part - 1].dim(axis);
    const Value shifted = add(b_, places, tensorOf(paddedStart - start));
    indices = where(b_, less(b_, places, tensorOf(start)), indices, shifted);
  }
  return gatherNearest(b_, all, indices, axis);
}

Value PaddedBody::padEdges(const Node& node) {
  const Pad& op = *node.as<Pad>();
  Value x = padded(node.operand(0));
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (op.before[axis] == 0 && op.after[axis] == 0) continue;
    const auto edge = [&](Dim extent) {
      Shape shape = x.shape();
      shape[axis] = capacityOf(extent);
      return broadcastTo(b_, padded(node.operand(1)), shape);
    };
    const Value before = edge(op.before[axis]);
    const Value after = edge(op.after[axis]);
    x = join({before, x, after}, {op.before[axis], node.operand(0).dim(axis), op.after[axis]},
             axis);
  }
  return x;
}

Value PaddedBody::update(const Node& node) {
  const Shape& starts = node.as<UpdateSlice>()->starts;
  const Value block = node.operand(1);
  if (dims_.varies(block.shape())) refuse(node);
  if (!dims_.varies(starts)) return b_.add(node.op, padded(node.operands));
  if (std::ranges::count(starts, Dim(0)) + 1 != block.rank()) refuse(node);
  const auto isMoving = [&](Dim start) { return dims_.varies(start); };
  const int axis = static_cast<int>(std::ranges::find_if(starts, isMoving) - starts.begin());
  const Value places =
      add(b_, positions(block.dim(axis), axis, block.rank()), tensorOf(starts[axis]));
  return scatterElements(b_, padded(node.operand(0)), broadcastTo(b_, places, block.shape()),
                         padded(block), axis, ScatterMode::Replace);
}

Value PaddedBody::gatherAlong(const Node& node, int axis) {
  const Dim extent = node.operand(0).dim(axis);
  const Value given = node.operand(1);
  // Padding is given index 0, which must then exist.
  if (dims_.varies(given.shape()) && extent.range().lower < 1 && given.count().range().lower < 1) {
    refuse(node);
  }
  const Value x = padded(node.operand(0));
  Value indices = filled(given, scalarLike(b_, 0, given));
  if (dims_.varies(extent)) {
    indices = cast(b_, indices, ElementType::Int64);
    const Value zero = dimScalar(b_, 0);
    const Value length = tensorOf(extent);
    indices = where(b_, less(b_, indices, zero), add(b_, indices, length), indices);
    // An index into the padding must fail the run, as one just past the capacity does.
    const Value outside = dimScalar(b_, x.dim(axis));
    indices = where(b_, less(b_, indices, zero), outside,
                    where(b_, less(b_, indices, length), indices, outside));
  }
  return b_.add(node.op, {x, indices});
}

}  // namespace rlx::compiler
