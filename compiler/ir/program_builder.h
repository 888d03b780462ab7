#pragma once

#include <unordered_map>

#include "compiler/ir/graph.h"
#include "kernels/program.h"

namespace rlx::compiler {

/// Whether the node is Elementwise or Fused.
bool isElementwise(const Node& node);

/// A program, and the value that each of its inputs stands for.
struct BoundProgram {
  Program program;
  Values operands;
};

/// Strings elementwise nodes together into one program. Operands that no added node makes become
/// its inputs, except that a constant of one repeated number becomes an instruction.
class ProgramBuilder {
 public:
  /// Makes `value` the next input, whether or not anything uses it.
  void addInput(Value value);
  /// Nodes must come in the order of their graph.
  void add(const Node& node);

  /// What no output needs is left out, except for the inputs from `addInput`. The result may
  /// exceed a program's limits; `isValid` tells.
  BoundProgram finish(const Values& outputs);

 private:
  struct Step {
    Value input;  ///< Null for an instruction.
    bool isPinned = false;
    Function function = Function::Constant;
    ElementType type = ElementType::Float32;
    std::array<size_t, 3> operands{};
    uint64_t bits = 0;
  };

  size_t stepOf(Value value);
  size_t addStep(const Step& step);
  void addProgram(const Program& program, const Node& node);

  std::vector<Step> steps_;
  std::unordered_map<uint32_t, size_t> stepsByValue_;
};

}  // namespace rlx::compiler
