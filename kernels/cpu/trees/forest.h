// Ensembles of decision trees, as plans of format 1 hold them. Later ones use keyed_forest.h.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "kernels/cpu/context.h"
#include "kernels/reduction_kinds.h"

namespace rlx::cpu {

/// Every kind of test is whether a feature lies in an interval. Plans store this layout.
struct TreeNode {
  enum Way : uint8_t { Outside, Inside, Missing };

  double lowest;
  double highest;
  uint32_t feature;
  /// For each Way, a later node. A leaf names itself.
  std::array<uint32_t, 3> next;
};
static_assert(sizeof(TreeNode) == 32);

struct Forest {
  std::span<const TreeNode> nodes;  ///< Not empty.
  std::span<const uint32_t> roots;
  /// Leaf i casts the votes from voteStarts[i] up to voteStarts[i + 1].
  const uint32_t* voteStarts;
  std::span<const uint32_t> voteTargets;
  const double* voteWeights;
  Reduction reduction;  ///< Sum, Min or Max.
  int64_t features;     ///< Positive.
  int64_t targets;
};

/// scores[row, target] = the reduction, in the order of the trees, of the votes for that target of
/// the leaves that x[row] reaches. Min and Max of no votes are NaN. Whatever the tables hold, this
/// ends and stays inside them.
void scoreForest(const Context& context, const Forest& forest, int64_t rows, const double* x,
                 double* scores);

}  // namespace rlx::cpu
