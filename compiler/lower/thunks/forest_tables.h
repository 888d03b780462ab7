#pragma once

#include <vector>

#include "compiler/ir/ops/trees.h"
#include "kernels/cpu/trees/keyed_forest.h"

namespace rlx::compiler {

/// Those of kernels/cpu/trees/keyed_forest.h.
struct ForestTables {
  std::vector<cpu::KeyColumn> columns;
  std::vector<double> bounds;
  std::vector<cpu::KeyedTree> trees;
  std::vector<cpu::WalkedNode> nodes;
  std::vector<cpu::SweptCut> cuts;
  std::vector<cpu::Vote> votes;
};

/// For features of that type. Every value goes the way that comparing it in float64 would send it.
ForestTables forestTables(const TreeEnsemble& op, ElementType features);

}  // namespace rlx::compiler
