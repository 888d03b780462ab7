#include "compiler/lower/thunks/elementwise.h"

#include <numeric>

#include "compiler/ir/program_builder.h"
#include "compiler/lower/native.h"
#include "compiler/lower/thunks/families.h"

namespace rlx::compiler {

flatbuffers::Offset<fb::Program> programTable(PlanBuilder& plan, const Program& program) {
  std::vector<uint8_t> inputTypes;
  inputTypes.reserve(program.inputs.size());
  for (const ElementType type : program.inputs) inputTypes.push_back(static_cast<uint8_t>(type));
  std::vector<fb::Instruction> instructions;
  for (const Instruction& instruction : program.instructions) {
    const auto [first, second, third] = instruction.operands;
    instructions.emplace_back(instruction.bits, first, second, third,
                              static_cast<uint8_t>(instruction.function),
                              static_cast<uint8_t>(instruction.type));
  }
  return fb::CreateProgramDirect(plan.flatBuffer(), &inputTypes, &instructions, &program.outputs);
}

namespace {

void lowerProgram(const Node& node, Lowering& lowering) {
  ProgramBuilder builder;
  builder.add(node);
  const auto [program, operands] = builder.finish(node.results);

  std::vector<View> inputs;
  for (const Value operand : operands) inputs.push_back(lowering.input(operand));
  std::vector<size_t> everyOperand(node.operands.size());
  std::iota(everyOperand.begin(), everyOperand.end(), 0);
  std::vector<View> outputs;
  for (const Value result : node.results) {
    outputs.push_back(lowering.output(result, Layout::UnitColumns, everyOperand));
  }
  lowering.native().addToElementwise(node);
  const auto table = programTable(lowering, program);
  const OperandsOffset reads = lowering.readAll(inputs);
  const OperandsOffset writes = lowering.writeAll(outputs);
  lowering.emit(fb::CreateElementwise(lowering.flatBuffer(), table, reads, writes));
}

}  // namespace

void lowerPrimitive(const Node& node, const Elementwise& /*op*/, Lowering& lowering) {
  lowerProgram(node, lowering);
}

void lowerPrimitive(const Node& node, const Fused& /*op*/, Lowering& lowering) {
  lowerProgram(node, lowering);
}

}  // namespace rlx::compiler
