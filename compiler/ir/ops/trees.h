// Ensembles of decision trees.
#pragma once

#include "compiler/ir/builder.h"
#include "kernels/reduction_kinds.h"

namespace rlx::compiler {

/// (float64 x[rows, features], nodes, roots, vote starts, vote targets, vote weights)
/// -> float64[rows, targets], as kernels/cpu/trees/forest.h describes.
struct TreeEnsemble {
  static constexpr std::string_view kName = "tree_ensemble";
  Reduction reduction;
  int64_t targets;

  void fields(Fields& field) const {
    field("reduction", reduction);
    field("targets", targets);
  }
  Types infer(TypeRule& rule) const {
    const Value x = rule.operand(0);
    TypeRule::requireElement(x, ElementType::Float64);
    return {{ElementType::Float64, {x.dim(0), targets}}};
  }
  static void axes(Axes& axes) { axes.keepLeading(0, 1); }
};

}  // namespace rlx::compiler
