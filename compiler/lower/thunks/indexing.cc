// Lowers gathers, scatters, and the primitives whose data decides how long their result is.
#include "compiler/ir/ops/indexing.h"

#include "compiler/ir/ops/selection.h"
#include "compiler/lower/thunks/families.h"

namespace rlx::compiler {
namespace {

fb::TupleIndexing tuplesOf(const Node& node, int batchAxes) {
  const auto depth = static_cast<uint8_t>(node.operand(1).dim(-1).constant());
  return {static_cast<uint8_t>(batchAxes), depth, batchAxes > 0};
}

void lowerGather(const Node& node, const fb::TupleIndexing& tuples, Lowering& lowering) {
  const View data = lowering.input(node.operand(0), Layout::Dense);
  const View indices = lowering.input(node.operand(1), Layout::Dense);
  const View result = lowering.output(node.result(), Layout::Dense);
  const OperandOffset dataField = lowering.read(data);
  const OperandOffset indicesField = lowering.read(indices);
  const OperandOffset resultField = lowering.write(result);
  lowering.emit(
      fb::CreateGather(lowering.flatBuffer(), dataField, indicesField, resultField, &tuples));
}

/// By elements along `axis` where `tuples` is null.
void lowerScatter(const Node& node, const fb::TupleIndexing* tuples, int axis, ScatterMode mode,
                  Lowering& lowering) {
  const Layout layout = tuples != nullptr ? Layout::Dense : Layout::Any;
  const View indices = lowering.input(node.operand(1), layout);
  const View updates = lowering.input(node.operand(2), layout);
  const OperandOffset dataField = lowering.update(lowering.outputFrom(node.result(), 0));
  const OperandOffset indicesField = lowering.read(indices);
  const OperandOffset updatesField = lowering.read(updates);
  lowering.emit(fb::CreateScatter(lowering.flatBuffer(), dataField, indicesField, updatesField,
                                  tuples, axis, static_cast<uint8_t>(mode)));
}

/// Places a result whose length isn't known yet at the start of room for `capacity` elements.
View reserve(Value result, Dim capacity, Lowering& lowering) {
  View room = lowering.temporary({result.element(), {capacity}});
  lowering.define(result, denseView(room.buffer, result.type()));
  return room;
}

}  // namespace

void lowerPrimitive(const Node& node, const Gather& op, Lowering& lowering) {
  lowerGather(node, {static_cast<uint8_t>(op.axis), 1, false}, lowering);
}

void lowerPrimitive(const Node& node, const GatherTuples& op, Lowering& lowering) {
  lowerGather(node, tuplesOf(node, op.batchAxes), lowering);
}

void lowerPrimitive(const Node& node, const GatherElements& op, Lowering& lowering) {
  const View data = lowering.input(node.operand(0));
  const View indices = lowering.input(node.operand(1));
  const View result = lowering.output(node.result(), Layout::Any);
  const OperandOffset dataField = lowering.read(data);
  const OperandOffset indicesField = lowering.read(indices);
  const OperandOffset resultField = lowering.write(result);
  lowering.emit(fb::CreateGatherElements(lowering.flatBuffer(), dataField, indicesField,
                                         resultField, op.axis));
}

void lowerPrimitive(const Node& node, const ScatterTuples& op, Lowering& lowering) {
  const fb::TupleIndexing tuples = tuplesOf(node, op.batchAxes);
  lowerScatter(node, &tuples, 0, op.mode, lowering);
}

void lowerPrimitive(const Node& node, const ScatterElements& op, Lowering& lowering) {
  lowerScatter(node, nullptr, op.axis, op.mode, lowering);
}

void lowerPrimitive(const Node& node, const NonZero& op, Lowering& lowering) {
  const Value x = node.operand(0);
  const OperandOffset flags = lowering.read(lowering.input(x, Layout::Dense));
  const OperandOffset room = lowering.write(reserve(node.result(), x.count() * x.rank(), lowering));
  lowering.emit(fb::CreateNonZero(lowering.flatBuffer(), flags, room, lowering.symbol(op.length)));
}

void lowerPrimitive(const Node& node, const SuppressNonMaxima& op, Lowering& lowering) {
  std::vector<View> views;
  for (const Value operand : node.operands) {
    if (operand) views.push_back(lowering.input(operand, Layout::Dense));
  }
  std::array<OperandOffset, 4> inputs{};
  for (size_t index = 0; index < views.size(); ++index)
    inputs.at(index) = lowering.read(views[index]);
  const auto [boxes, scores, overlapThreshold, scoreThreshold] = inputs;
  const Dim capacity = node.operand(1).dim(0) * node.operand(1).dim(1) * op.limit * 3;
  const OperandOffset selected = lowering.write(reserve(node.result(), capacity, lowering));
  const uint32_t limit = lowering.expression(op.limit);
  lowering.emit(fb::CreateNonMaxSuppression(lowering.flatBuffer(), boxes, scores, overlapThreshold,
                                            scoreThreshold, selected, limit, op.isCentered,
                                            lowering.symbol(op.length)));
}

void lowerPrimitive(const Node& node, const UniqueRows& op, Lowering& lowering) {
  const Value x = node.operand(0);
  const OperandOffset matrix = lowering.read(lowering.input(x, Layout::Dense));
  const auto room = [&](size_t index) {
    return lowering.write(reserve(node.results[index], x.dim(0), lowering));
  };
  const OperandOffset firstRows = room(0);
  const OperandOffset groupOfRow = room(1);
  const OperandOffset sizes = room(2);
  lowering.emit(fb::CreateUniqueRows(lowering.flatBuffer(), matrix, firstRows, groupOfRow, sizes,
                                     op.isSorted, lowering.symbol(op.length)));
}

}  // namespace rlx::compiler
