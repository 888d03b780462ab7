#include "compiler/passes/loops/batching.h"

#include <algorithm>

#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/dynamic/dynamic_slices.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

Value batchedMatMul(Builder& b, const Values& operands, const std::vector<bool>& hasAxis) {
  if (hasAxis[0]) return matMul(b, operands[0], operands[1]);
  // As (x' W')', where the trips join the rows of one product with W' as its packed matrix.
  const auto swapped = [&](Value x) { return moveAxis(b, x, -1, -2); };
  return swapped(matMul(b, swapped(operands[1]), swapped(operands[0])));
}

/// Many sets of indices into one table are just more indices.
bool gathersRowsOfOneTable(const Node& node, const std::vector<bool>& hasAxis) {
  return node.as<Gather>() != nullptr && node.as<Gather>()->axis == 0 && !hasAxis.front();
}

/// A row of one table at each of many starts is a gather.
bool slicesRowsOfOneTable(const Node& node, const std::vector<bool>& hasAxis) {
  const auto* op = node.as<DynamicSlice>();
  return op != nullptr && op->startAxes.size() == 1 && op->shape[op->startAxes.front()] == 1 &&
         !hasAxis.front();
}

Value batchedRows(Builder& b, const DynamicSlice& op, Value table, Value starts) {
  const int axis = op.startAxes.front();
  const Value rows = gather(b, table, clampedStarts(b, starts, table.dim(axis), 1), axis);
  return unsqueeze(b, moveAxis(b, rows, axis, 0), axis + 1);
}

}  // namespace

bool canBatch(const Node& node, const std::vector<bool>& hasAxis) {
  // One more axis must be left for the chunks.
  const auto isTooDeep = [](Value value) { return value && value.rank() + 2 > kMaxRank; };
  if (node.results.size() != 1 || isTooDeep(node.result()) ||
      std::ranges::any_of(node.operands, isTooDeep)) {
    return false;
  }
  if (node.as<MatMul>() != nullptr) return node.operands.size() == 2;
  if (gathersRowsOfOneTable(node, hasAxis) || slicesRowsOfOneTable(node, hasAxis)) return true;
  const Axes axes = node.op.axes(node.operands);
  for (size_t index = 0; index < hasAxis.size(); ++index) {
    const OperandAxes& operand = axes.of(index);
    if (hasAxis[index] ? operand.isShared : !operand.isShared && !operand.isRepeated) return false;
  }
  return axes.takesNewAxis();
}

Value batched(Builder& b, const Node& node, Values operands, const std::vector<bool>& hasAxis) {
  if (node.as<MatMul>() != nullptr) return batchedMatMul(b, operands, hasAxis);
  if (gathersRowsOfOneTable(node, hasAxis)) return b.add(node.op, operands);
  if (slicesRowsOfOneTable(node, hasAxis)) {
    return batchedRows(b, *node.as<DynamicSlice>(), operands[0], operands[1]);
  }
  const Dim count = operands[std::ranges::find(hasAxis, true) - hasAxis.begin()].dim(0);
  const bool isAligned = node.op.axes(node.operands).isAligned();
  for (size_t index = 0; index < operands.size(); ++index) {
    if (isAligned && !hasAxis[index]) operands[index] = unsqueeze(b, operands[index], 0);
  }
  return b.add(node.op.after(node.operands, {.newAxis = count}), operands);
}

}  // namespace rlx::compiler
