// Each family lowers its own primitives, and gives false for any other.
#pragma once

#include "compiler/lower/lowering.h"

namespace rlx::compiler {

bool lowerAlgebra(const Node& node, Lowering& lowering);
bool lowerAttention(const Node& node, Lowering& lowering);
bool lowerBasic(const Node& node, Lowering& lowering);
bool lowerBlocked(const Node& node, Lowering& lowering);
bool lowerControl(const Node& node, Lowering& lowering);
bool lowerDense(const Node& node, Lowering& lowering);
bool lowerElementwise(const Node& node, Lowering& lowering);
bool lowerHost(const Node& node, Lowering& lowering);
bool lowerIndexing(const Node& node, Lowering& lowering);
bool lowerOrdering(const Node& node, Lowering& lowering);
bool lowerQuantized(const Node& node, Lowering& lowering);
bool lowerRandom(const Node& node, Lowering& lowering);
bool lowerReduction(const Node& node, Lowering& lowering);
bool lowerTrees(const Node& node, Lowering& lowering);

}  // namespace rlx::compiler
