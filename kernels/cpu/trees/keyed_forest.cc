#include "kernels/cpu/trees/keyed_forest.h"

#include <algorithm>
#include <array>
#include <utility>

#include "kernels/cpu/trees/sweep.h"
#include "kernels/shape.h"

namespace rlx::cpu {
namespace {

/// Rows that visit a tree while it is in the cache.
constexpr int64_t kBlockRows = 256;
/// A sweep takes as long for one row as for kSweptRows, and a walk as long for about this many.
constexpr int64_t kLeastSweptRows = 16;
/// Pairs of a row and a tree that walk together.
constexpr int64_t kMostWalkers = 512;
/// Before the walkers that have arrived are dropped. A step that also dropped them would store to
/// places that depend on its loads, and the next walker's loads would wait for that.
constexpr size_t kStepsTogether = 4;
constexpr uint32_t kArrived = uint32_t{1} << 31;

/// Between the keys of two columns. The spare line keeps columns out of each other's cache sets.
int64_t keyStride(int64_t rows) {
  constexpr int64_t kLineKeys = 16;
  if (rows < kLeastSweptRows) return rows;
  return roundUp(std::min(rows, kBlockRows), kSweptRows) + kLineKeys;
}

int64_t workerBytes(int64_t columns, int64_t rows) {
  return roundUp(columns * keyStride(rows) * int64_t{sizeof(uint32_t)}, kScratchAlignment);
}

struct Walker {
  uint32_t node;  ///< Or kArrived with the leaf's first vote.
  uint16_t row;
  uint16_t pair;
};

class Block {
 public:
  Block(const KeyedForest& forest, int64_t rows, uint32_t* keys, int64_t stride, double* scores)
      : forest_(forest), rows_(rows), keys_(keys), stride_(stride), scores_(scores) {}

  void makeKeys(const void* x, int64_t firstRow) {
    const int64_t features = forest_.features;
    const int64_t rows = rows_;
    uint32_t* keys = keys_;
    for (const KeyColumn& column : forest_.columns) {
      const int64_t first = firstRow * features + std::min<uint64_t>(column.feature, features - 1);
      if (forest_.isFloat64) {
        const double* values = static_cast<const double*>(x) + first;
        const std::span rest =
            forest_.bounds.subspan(std::min<size_t>(column.firstBound, forest_.bounds.size()));
        const std::span bounds = rest.first(std::min<size_t>(column.boundCount, rest.size()));
        for (int64_t row = 0; row < rows; ++row)
          keys[row] = forestKey(values[row * features], bounds);
      } else {
        const float* values = static_cast<const float*>(x) + first;
        for (int64_t row = 0; row < rows; ++row) keys[row] = forestKey(values[row * features]);
      }
      keys += stride_;
    }
  }

  void score(const Context& context) {
    const double none =
        forest_.reduction == Reduction::Sum ? 0 : std::numeric_limits<double>::quiet_NaN();
    std::fill_n(scores_, rows_ * forest_.targets, none);
    const auto isSwept = [&](const KeyedTree& tree) {
      return tree.cutCount > 0 && rows_ >= kLeastSweptRows;
    };
    StopPoll poll(context);
    for (std::span trees = forest_.trees; !trees.empty() && !poll.mustStopAfter(kMostWalkers);) {
      size_t count = 1;
      if (isSwept(trees.front())) {
        sweepTree(context.isa, forest_, trees.front(), keys_, stride_, rows_, reached_.data());
      } else {
        const size_t most = std::min<size_t>(trees.size(), kMostWalkers / rows_);
        while (count < most && !isSwept(trees[count])) ++count;
        walk(trees.first(count));
      }
      for (size_t index = 0; index < count; ++index) {
        castVotes(trees[index], reached_.data() + index * rows_);
      }
      trees = trees.subspan(count);
    }
  }

 private:
  void walk(std::span<const KeyedTree> trees) {
    size_t walking = 0;
    for (const KeyedTree& tree : trees) {
      for (int64_t row = 0; row < rows_; ++row, ++walking) {
        walkers_[walking] = {tree.root, static_cast<uint16_t>(row), static_cast<uint16_t>(walking)};
      }
    }
    for (size_t depth = 0; walking > 0 && depth < forest_.nodes.size(); depth += kStepsTogether) {
      const std::span walkers(walkers_.data(), std::exchange(walking, 0));
      for (size_t step = 0; step < kStepsTogether; ++step) advance(walkers);
      for (const Walker walker : walkers) {
        reached_[walker.pair] = walker.node & ~kArrived;
        walkers_[walking] = walker;
        walking += static_cast<size_t>(walker.node < kArrived);
      }
    }
  }

  /// Without branches, which would often be mispredicted.
  void advance(std::span<Walker> walkers) const {
    const WalkedNode* nodes = forest_.nodes.data();
    const auto lastNode = static_cast<uint32_t>(forest_.nodes.size() - 1);
    const auto lastColumn = static_cast<uint32_t>(forest_.columns.size() - 1);
    const uint32_t* keys = keys_;
    const int64_t stride = stride_;
    for (Walker& walker : walkers) {
      const uint32_t from = walker.node;
      const WalkedNode node = nodes[std::min(from, lastNode)];
      const uint32_t key = keys[std::min(node.test.column, lastColumn) * stride + walker.row];
      const bool holds = static_cast<int32_t>(key + node.test.bias) < node.test.limit;
      const uint32_t arrival = static_cast<uint32_t>(node.test.limit == KeyTest::kNever) * kArrived;
      const uint32_t to = (node.next + static_cast<uint32_t>(holds)) | arrival;
      const uint32_t moves = from / kArrived - 1;  // All bits, or none.
      walker.node = (to & moves) | (from & ~moves);
    }
  }

  void castVotes(const KeyedTree& tree, const uint32_t* reached) const {
    const Vote* votes = forest_.votes.data();
    const auto lastVote = static_cast<uint32_t>(forest_.votes.size() - 1);
    const int64_t targets = forest_.targets;
    const Reduction reduction = forest_.reduction;
    if (const int64_t target = tree.target; target < targets && reduction == Reduction::Sum) {
      for (int64_t row = 0; row < rows_; ++row) {
        scores_[row * targets + target] += votes[std::min(reached[row], lastVote)].weight;
      }
      return;
    }
    for (int64_t row = 0; row < rows_; ++row) {
      for (uint32_t index = reached[row]; index <= lastVote; ++index) {
        const Vote vote = votes[index];
        if (vote.target < targets) {
          double& score = scores_[row * targets + vote.target];
          score = reduction == Reduction::Sum   ? score + vote.weight
                  : reduction == Reduction::Min ? std::fmin(score, vote.weight)
                                                : std::fmax(score, vote.weight);
        }
        if (vote.isLast != 0) break;
      }
    }
  }

  const KeyedForest& forest_;
  int64_t rows_;
  uint32_t* keys_;
  int64_t stride_;
  double* scores_;
  std::array<Walker, kMostWalkers> walkers_;
  std::array<uint32_t, kMostWalkers> reached_;  ///< The first vote of each pair's leaf.
};

}  // namespace

int64_t keyedForestScratchBytes(int64_t columns, int64_t rows, int workers) {
  return workerBytes(columns, rows) * (rows > kBlockRows ? workers : 1);
}

void scoreKeyedForest(const Context& context, const KeyedForest& forest, int64_t rows,
                      const void* x, double* scores) {
  const int64_t bytes = workerBytes(std::ssize(forest.columns), rows);
  parallelFor(context, divideRoundingUp(rows, kBlockRows), [&](int64_t task, int worker) {
    const int64_t first = task * kBlockRows;
    Block block(forest, std::min(kBlockRows, rows - first),
                reinterpret_cast<uint32_t*>(context.scratch + worker * bytes), keyStride(rows),
                scores + first * forest.targets);
    block.makeKeys(x, first);
    block.score(context);
  });
}

}  // namespace rlx::cpu
