#pragma once

#include <functional>
#include <optional>

#include "compiler/codegen/kernel.h"

namespace rlx::compiler::codegen {

/// Where a node's operands and results lie.
struct Boundary {
  struct Input {
    Shape strides;
    bool isOverwritten = false;  ///< A result lies in its place, element for element.
  };

  /// Asked once for each value from outside that the kernel reads.
  std::function<Input(Value)> input;
  std::vector<Shape> resultStrides;
  /// Of a Loop: the carries' first values lie where their last ones go.
  bool carriesAreInPlace = false;
};

/// The kernel for a Group, a Loop or an elementwise node, in none of which there is an obstacle.
/// Empty if it would have more statements than it may.
std::optional<Kernel> generate(const Node& node, int itemAxis, const Boundary& boundary,
                               size_t mostStatements);

}  // namespace rlx::compiler::codegen
