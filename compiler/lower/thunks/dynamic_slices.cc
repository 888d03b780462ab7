// Lowers the blocks whose starts are data.
#include "compiler/lower/thunks/dynamic_slices.h"

#include "compiler/ir/ops/dynamic/dynamic_slices.h"
#include "compiler/lower/thunks/families.h"

namespace rlx::compiler {
namespace {

/// The node's last operands are the starts.
flatbuffers::Offset<fb::Block> blockTable(const Node& node, const std::vector<int>& startAxes,
                                          OperandOffset data, Lowering& lowering) {
  std::vector<OperandOffset> starts;
  for (const Value start : std::span(node.operands).last(startAxes.size())) {
    starts.push_back(lowering.read(lowering.input(start)));
  }
  const std::vector<uint8_t> axes(startAxes.begin(), startAxes.end());
  return fb::CreateBlockDirect(lowering.flatBuffer(), data, &axes, &starts);
}

}  // namespace

View updateApartFromTarget(const Node& node, Lowering& lowering) {
  const Value update = node.operand(1);
  View view = lowering.input(update);
  if (update == node.operand(0) || update.region() != node.parent ||
      view.buffer != lowering.input(node.operand(0)).buffer) {
    return view;
  }
  View apart = lowering.temporary(update.type());
  lowering.copy(view, apart);
  lowering.define(update, apart);
  return apart;
}

void lowerPrimitive(const Node& node, const DynamicSlice& op, Lowering& lowering) {
  const View data = lowering.input(node.operand(0));
  const View result = lowering.output(node.result(), Layout::Any);
  const auto block = blockTable(node, op.startAxes, lowering.read(data), lowering);
  const OperandOffset resultField = lowering.write(result);
  lowering.emit(fb::CreateDynamicSlice(lowering.flatBuffer(), block, resultField));
}

void lowerPrimitive(const Node& node, const DynamicUpdateSlice& op, Lowering& lowering) {
  const View update = updateApartFromTarget(node, lowering);
  const View data = lowering.outputFrom(node.result(), 0);
  const auto block = blockTable(node, op.startAxes, lowering.update(data), lowering);
  const OperandOffset updateField = lowering.read(update);
  lowering.emit(fb::CreateDynamicUpdateSlice(lowering.flatBuffer(), block, updateField));
}

}  // namespace rlx::compiler
