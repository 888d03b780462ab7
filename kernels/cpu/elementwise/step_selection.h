// Turns a program's instructions into the steps that exist, not yet given registers.
#pragma once

#include <vector>

#include "kernels/cpu/elementwise/step.h"

namespace rlx::cpu {

/// An input, a constant, or the result of a step on earlier nodes.
struct StepNode {
  enum class Kind : uint8_t { Input, Constant, Step };

  Kind kind = Kind::Step;
  ElementType type = ElementType::Float32;
  StepFunction function = nullptr;
  Converter converter = nullptr;
  /// What a step on float32 computes, while it may still merge with its reader; else Constant.
  Function mergeable = Function::Constant;
  int arity = 0;
  std::array<int, Step::kMaxArity> operands{};
  uint64_t bits = 0;  ///< Of a constant.
};

struct StepGraph {
  std::vector<StepNode> nodes;  ///< The program's inputs come first.
  std::vector<int> outputs;     ///< Always steps.

  /// How often each node is read by the outputs and the steps they need. 0 marks a dead node.
  std::vector<int> countUses() const;
};

StepGraph selectSteps(const Program& program, Isa isa);

}  // namespace rlx::cpu
