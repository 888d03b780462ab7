#include "kernels/program.h"

#include <algorithm>

namespace rlx {

bool accepts(Function function, const std::array<ElementType, 3>& operands, ElementType result) {
  const FunctionTraits& traits = traitsOf(function);
  const auto allAre = [&](ElementType type) {
    return std::all_of(operands.begin(), operands.begin() + traits.arity,
                       [&](ElementType operand) { return operand == type; });
  };
  const bool givesBool = result == ElementType::Bool;
  switch (traits.signature) {
    case Signature::Float: return allAre(result) && isFloat(result);
    case Signature::Number: return allAre(result) && !givesBool;
    case Signature::Ordered: return allAre(result);
    case Signature::Integer: return allAre(result) && isInteger(result);
    case Signature::Bits: return allAre(result) && !isFloat(result);
    case Signature::Compare: return allAre(operands[0]) && givesBool;
    case Signature::Classify: return isFloat(operands[0]) && givesBool;
    case Signature::Select:
      return operands[0] == ElementType::Bool && operands[1] == result && operands[2] == result;
    case Signature::Convert:
    case Signature::Immediate: return true;
  }
  return false;
}

bool isValid(const Program& program) {
  if (program.inputs.size() + program.outputs.size() > Program::kMaxOperands) return false;
  if (program.instructions.size() > Program::kMaxInstructions) return false;
  if (!std::ranges::all_of(program.inputs, [](ElementType type) { return isValid(type); })) {
    return false;
  }
  size_t defined = program.inputs.size();
  for (const Instruction& instruction : program.instructions) {
    if (static_cast<size_t>(instruction.function) >= kFunctions.size()) return false;
    std::array<ElementType, 3> types{};
    for (int index = 0; index < traitsOf(instruction.function).arity; ++index) {
      if (instruction.operands[index] >= defined) return false;
      types[index] = program.typeOf(instruction.operands[index]);
    }
    if (!isValid(instruction.type) || !accepts(instruction.function, types, instruction.type)) {
      return false;
    }
    ++defined;
  }
  return !program.outputs.empty() &&
         std::ranges::all_of(program.outputs, [&](uint16_t value) { return value < defined; });
}

}  // namespace rlx
