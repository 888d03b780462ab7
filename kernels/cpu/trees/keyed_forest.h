// Ensembles of decision trees, for many rows at once. Plans store these layouts.
//
// Each feature that is tested first becomes a 32-bit key, in the order of its values, with 0 for a
// missing one. Keys lie on a circle, so every test is whether a key lies on an arc, whichever way
// missing values go.
//
// A small tree is *swept*: all of its tests are made, in vectors of rows, without a gather or a
// branch. A large one, and any tree for a few rows, is *walked*: all pairs of a row and a tree that
// have not reached a leaf take one step, so that the latencies of their loads overlap.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>

#include "kernels/cpu/context.h"
#include "kernels/reduction_kinds.h"

namespace rlx::cpu {

inline constexpr uint32_t kMissingKey = 0;

/// -0 comes just before 0.
inline uint32_t forestKey(float value) {
  const auto bits = std::bit_cast<int32_t>(value);
  const auto key = static_cast<uint32_t>(bits ^ (bits >> 31 | std::numeric_limits<int32_t>::min()));
  return std::isnan(value) ? kMissingKey : key;
}

/// One more than the number of the ascending `bounds` that the value reaches.
inline uint32_t forestKey(double value, std::span<const double> bounds) {
  size_t passed = 0;
  for (size_t left = bounds.size(); left > 0; left /= 2) {
    passed += bounds[passed + left / 2] <= value ? left - left / 2 : 0;
  }
  return std::isnan(value) ? kMissingKey : static_cast<uint32_t>(passed + 1);
}

/// A feature whose keys are made. Only float64 has bounds.
struct KeyColumn {
  uint64_t feature;
  uint32_t firstBound;
  uint32_t boundCount;
};

/// It holds if `key + bias`, wrapped to an int32, is less than `limit`.
struct KeyTest {
  static constexpr int32_t kNever = std::numeric_limits<int32_t>::min();

  uint32_t column = 0;
  uint32_t bias = 0;
  int32_t limit = kNever;
};

/// Leads to node `next`, or to the one after it if the test holds. A leaf has a test that never
/// does, and `next` is its first vote.
struct WalkedNode {
  KeyTest test;
  uint32_t next = 0;
};

/// A swept tree's leaves are numbered from kFirstLeaf, those behind a failed test first. A row
/// starts at the first. If it stands at `from` or later and the test holds, it moves to `to`. Cuts
/// are in the order of `to`.
struct SweptCut {
  static constexpr int kFirstLeaf = -128;

  KeyTest test;
  int16_t from;
  int16_t to;
};

struct Vote {
  double weight;
  uint32_t target;  ///< One that is out of range counts for nothing.
  uint32_t isLast;  ///< Of its leaf.
};

struct KeyedTree {
  static constexpr uint32_t kManyTargets = std::numeric_limits<uint32_t>::max();

  uint32_t root = 0;
  /// Unless it is kManyTargets, each leaf has one vote, for this target.
  uint32_t target = kManyTargets;
  /// The rest is 0 for a tree that is only walked.
  uint32_t firstCut = 0;
  uint32_t cutCount = 0;
  uint32_t firstVote = 0;
  uint32_t votesPerLeaf = 0;
};

static_assert(sizeof(KeyColumn) == 16 && sizeof(WalkedNode) == 16 && sizeof(SweptCut) == 16 &&
              sizeof(Vote) == 16 && sizeof(KeyedTree) == 24);

/// Columns, nodes and votes are not empty, and fewer than kMostEntries.
struct KeyedForest {
  static constexpr int64_t kMostEntries = std::numeric_limits<int32_t>::max();

  std::span<const KeyColumn> columns;
  std::span<const double> bounds;
  std::span<const KeyedTree> trees;
  std::span<const WalkedNode> nodes;
  std::span<const SweptCut> cuts;
  std::span<const Vote> votes;
  Reduction reduction;  ///< Sum, Min or Max.
  int64_t features;     ///< Positive.
  int64_t targets;
  bool isFloat64;  ///< The type of x, which is otherwise float32.
};

int64_t keyedForestScratchBytes(int64_t columns, int64_t rows, int workers);

/// scores[row, target] = the reduction, in the order of the trees, of the votes for that target of
/// the leaves that x[row] reaches. Min and Max of no votes are NaN. Whatever the tables hold, this
/// ends and stays inside them.
void scoreKeyedForest(const Context& context, const KeyedForest& forest, int64_t rows,
                      const void* x, double* scores);

}  // namespace rlx::cpu
