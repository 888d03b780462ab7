#include "compiler/ir/program_builder.h"

#include <algorithm>
#include <cstring>

#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"

namespace rlx::compiler {

bool isElementwise(const Node& node) {
  return node.as<Elementwise>() != nullptr || node.as<Fused>() != nullptr;
}

size_t ProgramBuilder::addStep(const Step& step) {
  const auto isSameConstant = [&](const Step& other) {
    return !other.input && other.function == Function::Constant && other.type == step.type &&
           other.bits == step.bits;
  };
  if (!step.input && step.function == Function::Constant) {
    const auto found = std::ranges::find_if(steps_, isSameConstant);
    if (found != steps_.end()) return found - steps_.begin();
  }
  steps_.push_back(step);
  return steps_.size() - 1;
}

void ProgramBuilder::addInput(Value value) {
  stepsByValue_[value.id()] = addStep({.input = value, .isPinned = true, .type = value.element()});
}

size_t ProgramBuilder::stepOf(Value value) {
  const auto [entry, isNew] = stepsByValue_.try_emplace(value.id());
  if (!isNew) return entry->second;
  Step step{.type = value.element()};
  if (splatOf(value)) {
    std::memcpy(&step.bits, constantOf(value)->data(), elementSize(value.element()));
  } else {
    step.input = value;
  }
  return entry->second = addStep(step);
}

void ProgramBuilder::add(const Node& node) {
  if (const auto* fused = node.as<Fused>()) {
    addProgram(fused->program, node);
    return;
  }
  const Elementwise& op = *node.as<Elementwise>();
  Step step{.function = op.function, .type = op.element};
  for (size_t index = 0; index < node.operands.size(); ++index) {
    step.operands[index] = stepOf(node.operands[index]);
  }
  stepsByValue_[node.result().id()] = addStep(step);
}

void ProgramBuilder::addProgram(const Program& program, const Node& node) {
  std::vector<size_t> steps;
  for (const Value operand : node.operands) steps.push_back(stepOf(operand));
  for (const Instruction& instruction : program.instructions) {
    Step step{.function = instruction.function, .type = instruction.type, .bits = instruction.bits};
    for (int index = 0; index < traitsOf(step.function).arity; ++index) {
      step.operands[index] = steps[instruction.operands[index]];
    }
    steps.push_back(addStep(step));
  }
  for (size_t index = 0; index < node.results.size(); ++index) {
    stepsByValue_[node.results[index].id()] = steps[program.outputs[index]];
  }
}

BoundProgram ProgramBuilder::finish(const Values& outputs) {
  std::vector<size_t> outputSteps;
  for (const Value output : outputs) outputSteps.push_back(stepOf(output));
  std::vector<bool> isNeeded(steps_.size());
  for (const size_t step : outputSteps) isNeeded[step] = true;
  for (size_t index = steps_.size(); index-- > 0;) {
    const Step& step = steps_[index];
    if (step.isPinned) isNeeded[index] = true;
    if (!isNeeded[index] || step.input) continue;
    for (int operand = 0; operand < traitsOf(step.function).arity; ++operand) {
      isNeeded[step.operands[operand]] = true;
    }
  }

  BoundProgram bound;
  Program& program = bound.program;
  std::vector<uint16_t> numbers(steps_.size());
  for (size_t index = 0; index < steps_.size(); ++index) {
    if (!isNeeded[index] || !steps_[index].input) continue;
    numbers[index] = static_cast<uint16_t>(program.inputs.size());
    program.inputs.push_back(steps_[index].type);
    bound.operands.push_back(steps_[index].input);
  }
  for (size_t index = 0; index < steps_.size(); ++index) {
    const Step& step = steps_[index];
    if (!isNeeded[index] || step.input) continue;
    numbers[index] = static_cast<uint16_t>(program.inputs.size() + program.instructions.size());
    Instruction& instruction = program.instructions.emplace_back(step.function, step.type);
    instruction.bits = step.bits;
    for (int operand = 0; operand < traitsOf(step.function).arity; ++operand) {
      instruction.operands[operand] = numbers[step.operands[operand]];
    }
  }
  for (const size_t step : outputSteps) program.outputs.push_back(numbers[step]);
  return bound;
}

}  // namespace rlx::compiler
