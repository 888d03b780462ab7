#include "kernels/cpu/trees/forest.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace rlx::cpu {
namespace {

/// Trees that are walked in step, so that the latencies of their loads overlap.
constexpr size_t kLanes = 8;
/// Rows that visit one group of trees while it is in the cache.
constexpr int64_t kBlockRows = 64;

using Lanes = std::array<uint32_t, kLanes>;

Lanes findLeaves(const Forest& forest, Lanes at, const double* row) {
  const auto lastNode = static_cast<uint32_t>(forest.nodes.size() - 1);
  const auto lastFeature = static_cast<uint64_t>(forest.features - 1);
  for (uint32_t moved = 1; moved != 0;) {
    moved = 0;
    for (uint32_t& place : at) {
      const TreeNode& node = forest.nodes[place];
      const double value = row[std::min<uint64_t>(node.feature, lastFeature)];
      // Without branches, which would be mispredicted half of the time.
      const int inside =
          static_cast<int>(value >= node.lowest) & static_cast<int>(value <= node.highest);
      const int way = inside + TreeNode::Missing * static_cast<int>(std::isnan(value));
      const uint32_t next = std::min(std::max(node.next[way], place), lastNode);
      moved |= next - place;
      place = next;
    }
  }
  return at;
}

void castVotes(const Forest& forest, uint32_t leaf, double* scores) {
  const size_t end = std::min<size_t>(forest.voteStarts[leaf + 1], forest.voteTargets.size());
  for (size_t vote = forest.voteStarts[leaf]; vote < end; ++vote) {
    if (forest.voteTargets[vote] >= forest.targets) continue;
    double& score = scores[forest.voteTargets[vote]];
    const double weight = forest.voteWeights[vote];
    if (forest.reduction == Reduction::Sum) {
      score += weight;
    } else {
      score =
          forest.reduction == Reduction::Min ? std::fmin(score, weight) : std::fmax(score, weight);
    }
  }
}

void scoreBlock(const Forest& forest, int64_t rows, const double* x, double* scores) {
  const double none =
      forest.reduction == Reduction::Sum ? 0 : std::numeric_limits<double>::quiet_NaN();
  std::fill_n(scores, rows * forest.targets, none);
  const auto lastNode = static_cast<uint32_t>(forest.nodes.size() - 1);
  for (size_t first = 0; first < forest.roots.size(); first += kLanes) {
    const size_t trees = std::min(kLanes, forest.roots.size() - first);
    Lanes roots;
    for (size_t lane = 0; lane < kLanes; ++lane) {
      roots[lane] = lane < trees ? std::min(forest.roots[first + lane], lastNode) : lastNode;
    }
    for (int64_t row = 0; row < rows; ++row) {
      const Lanes leaves = findLeaves(forest, roots, x + row * forest.features);
      for (size_t lane = 0; lane < trees; ++lane) {
        castVotes(forest, leaves[lane], scores + row * forest.targets);
      }
    }
  }
}

}  // namespace

void scoreForest(const Context& context, const Forest& forest, int64_t rows, const double* x,
                 double* scores) {
  parallelFor(context, (rows + kBlockRows - 1) / kBlockRows, [&](int64_t block, int /*worker*/) {
    const int64_t first = block * kBlockRows;
    scoreBlock(forest, std::min(kBlockRows, rows - first), x + first * forest.features,
               scores + first * forest.targets);
  });
}

}  // namespace rlx::cpu
