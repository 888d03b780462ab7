// Decision trees as ONNX describes them, and their translation to the kernel's tables.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "compiler/ir/ops/trees.h"

namespace rlx::compiler {

/// Numbered as in TreeEnsemble's nodes_modes.
enum class TreeTest : uint8_t { AtMost, Less, AtLeast, Greater, Equal, NotEqual, Member, Leaf };

struct TreeNodeSpec {
  TreeTest test = TreeTest::Leaf;
  int64_t feature = 0;
  std::vector<double> thresholds;  ///< One, or the members.
  bool missingIsTrue = false;
  size_t whenTrue = 0;
  size_t whenFalse = 0;
  std::vector<std::pair<int64_t, double>> votes;  ///< Of a leaf: targets and weights.
};

/// Nodes refer to each other by position, and may come in any order.
struct ForestSpec {
  std::vector<TreeNodeSpec> nodes;
  std::vector<size_t> roots;
};

/// float64[rows, features] -> float64[rows, targets]. A target without votes scores 0. Throws
/// CompileError for a cycle, or for a feature or target that is out of range.
Value scoreTrees(Builder& b, Value x, const ForestSpec& forest, TreeEnsemble op);

}  // namespace rlx::compiler
