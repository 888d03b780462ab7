// Ensembles of decision trees.
#pragma once

#include <atomic>
#include <memory>
#include <utility>
#include <vector>

#include "compiler/ir/builder.h"
#include "kernels/reduction_kinds.h"

namespace rlx::compiler {

/// Numbered as in the nodes_modes of ONNX's TreeEnsemble.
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

/// (float32 or float64 x[rows, features]) -> float64[rows, targets]: the reduction of the votes of
/// the leaves that a row reaches. Min and Max of no votes are NaN.
struct TreeEnsemble {
  static constexpr std::string_view kName = "tree_ensemble";
  /// It has no cycle, and no feature or target that is out of range.
  std::shared_ptr<const ForestSpec> forest;
  Reduction reduction;
  int64_t targets;
  uint64_t serial = nextSerial();  ///< Tells forests apart without comparing them.

  static uint64_t nextSerial() {
    static std::atomic<uint64_t> made = 0;
    return made++;
  }
  void fields(Fields& field) const {
    field("forest", serial);
    field("trees", forest->roots.size());
    field("reduction", reduction);
    field("targets", targets);
  }
  Types infer(TypeRule& rule) const {
    const Value x = rule.operand(0);
    if (x.element() != ElementType::Float32) TypeRule::requireElement(x, ElementType::Float64);
    return {{ElementType::Float64, {x.dim(0), targets}}};
  }
  static void axes(Axes& axes) { axes.keepLeading(0, 1); }
};

}  // namespace rlx::compiler
