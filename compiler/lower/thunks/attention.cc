#include "compiler/ir/ops/attention.h"

#include "compiler/lower/thunks/elementwise.h"
#include "compiler/lower/thunks/families.h"

namespace rlx::compiler {

void lowerPrimitive(const Node& node, const Attention& op, Lowering& lowering) {
  std::vector<View> views;
  views.reserve(node.operands.size());
  for (const Value operand : node.operands) {
    views.push_back(lowering.input(operand, Layout::UnitColumns));
  }
  const OperandOffset y = lowering.write(lowering.output(node.result(), Layout::UnitColumns));
  const OperandOffset q = lowering.read(views[0]);
  const OperandOffset k = lowering.read(views[1]);
  const OperandOffset v = lowering.read(views[2]);
  const OperandsOffset inputs = lowering.readAll(
      std::span(views).subspan(Attention::kMaskInputs, op.maskInputs(node.operands).size()));
  const OperandOffset keyCount = op.countsKeys ? lowering.read(views.back()) : OperandOffset();
  const OperandOffset keyRows = op.picksRows ? lowering.read(views.back()) : OperandOffset();
  flatbuffers::Offset<fb::Program> program;
  if (op.maskProgram) program = programTable(lowering, *op.maskProgram);
  lowering.emit(fb::CreateAttention(lowering.flatBuffer(), q, k, v, y, op.scale, op.cap, inputs,
                                    program, op.maskReplaces, op.zeroesNan, keyCount, keyRows));
}

}  // namespace rlx::compiler
