// Turns a program's instructions into the steps that exist, not yet given registers.
//
// Float32 and bool have steps for each instruction set. Other types widen to float32, float64,
// int64 or uint64. Common float32 pairs (multiply and add, the halves of a clip, compare and
// select) become one step that rounds as the two would: there is no fused multiply-add. Functions
// without a vector body, such as tan, remainders and most powers, call libm for each element.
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
