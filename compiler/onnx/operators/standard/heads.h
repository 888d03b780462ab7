// What the attention operators of all domains are spelled out with. Heads are [batch, heads,
// positions, depth].
#pragma once

#include <optional>

#include "compiler/ir/builder.h"

namespace rlx::compiler {

/// From [batch, positions, heads * depth].
Value splitHeads(Builder& b, Value x, Dim heads);
Value mergeHeads(Builder& b, Value x);
/// `past` may be null.
Value appendToPast(Builder& b, Value past, Value x);

/// The positions of keys and of queries, as int64 that broadcasts to the scores.
Value keyPositions(Builder& b, Dim keys);
/// `first` has one element, or one for each batch.
Value queryPositions(Builder& b, Dim queries, Value first);
/// A vector with one element for each batch, as int64 that broadcasts to the scores.
Value perBatch(Builder& b, Value x);

struct ScoreRecipe {
  std::optional<double> scale;  ///< By default, one over the root of the depth.
  double cap = 0;
  Values biases;  ///< Floats to add to the scores.
  /// Bools that must all hold for a query to see a key.
  Values conditions;
  /// Bools that broadcast to [batch, heads, queries, 1]: the queries that see no key, and give
  /// zeros.
  Value isBlind;
  Value sinks;  ///< For each head, a score that takes weight but has no value.
};

/// The result, in the operands' type, and the steps to it, in their compute type.
struct SpelledAttention {
  Value result;
  Value scaled;
  Value capped;
  Value masked;
  Value weights;
};

/// Keys and values may have fewer heads than the queries.
SpelledAttention spellAttention(Builder& b, Value q, Value k, Value v, const ScoreRecipe& recipe);

/// Rotates pairs among the first elements of each row, one pair for each of the cosines and sines,
/// whose other axes broadcast to those of x. A pair is neighbours, or lies half the pairs' span
/// apart.
Value rotatePairs(Builder& b, Value x, Value cosines, Value sines, bool pairsNeighbours);

}  // namespace rlx::compiler
