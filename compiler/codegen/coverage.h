// What the generator takes, and where it beats the thunks.
#pragma once

#include <string>

#include "compiler/ir/graph.h"

namespace rlx::compiler::codegen {

/// Why the node can't be part of a kernel at any size; empty if it can. Its regions aren't judged.
std::string obstacleIn(const Node& node);

/// Whether its result is its first operand, with parts of it changed.
bool isUpdate(const Node& node);

/// About the elements that the node touches, without those of its regions.
Dim workOf(const Node& node);

struct LoopVerdict {
  std::string obstacle;  ///< Empty if the loop becomes a kernel.
  Dim applies = 1;  ///< The sizes at which its steps are small enough to be left to one thread.
  int itemAxis = -1;
};

LoopVerdict judgeLoop(const Node& loop);

/// For an elementwise node by itself. The interpreter is as fast on a short float32 program.
bool gainsAlone(const Node& node, bool isInLoop);

}  // namespace rlx::compiler::codegen
