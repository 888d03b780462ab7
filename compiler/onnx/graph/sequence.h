// ONNX's sequences of tensors, as tensors. The IR has no sequence type.
#pragma once

#include <cstdint>
#include <exception>
#include <variant>

#include "compiler/ir/builder.h"

namespace rlx::compiler {

/// Its length is known at compile time.
struct ListSequence {
  ElementType element;
  Values tensors;
};

/// Tensors of one shape, along axis 0.
struct StackedSequence {
  Value rows;
};

/// Stands for the rank of the tensors of an input that doesn't declare one.
inline constexpr int kUndeclaredRank = kMaxRank;

/// Any number of tensors. Only those of the highest rank can be taken out again.
struct PackedSequence {
  Value elements;  ///< Of rank 1.
  /// int64[length, 1 + rank]: where each tensor starts, then its shape, then -1 for each axis that
  /// it lacks.
  Value table;
};

/// A loop's carry, on the guess that the body only appends to it. What the body appends can then
/// be a stacked output, and no trip copies the earlier ones.
struct AppendedSequence {
  const void* guess;  ///< Tells the loop which of its guesses this is.
  ListSequence tail;
};

/// Thrown by whatever needs more of an AppendedSequence than its end.
struct WholeSequenceNeeded : std::exception {
  explicit WholeSequenceNeeded(const void* wrongGuess) : guess(wrongGuess) {}
  const void* guess;
};

using Sequence = std::variant<ListSequence, StackedSequence, PackedSequence, AppendedSequence>;

ElementType elementOf(const Sequence& sequence);
Dim lengthOf(const Sequence& sequence);
/// Of its first tensor.
int rankOf(const Sequence& sequence);
int highestRankOf(const Sequence& sequence);

// A position counts from the front, and the caller keeps it in range.
Value tensorAt(Builder& b, const Sequence& sequence, Dim position);
Sequence inserted(Builder& b, const Sequence& sequence, Dim position, Value tensor);
Sequence erased(Builder& b, const Sequence& sequence, Dim position);
Sequence appended(Builder& b, const Sequence& sequence, Value tensor);
Sequence joined(Builder& b, const Sequence& front, const StackedSequence& back);

/// Throws CompileError if a tensor has a higher rank.
PackedSequence packed(Builder& b, const Sequence& sequence, int rank);
/// The tensors, of one shape, along a new axis of the result.
Value stack(Builder& b, const Values& tensors, int axis);
/// As ONNX's ConcatFromSequence, of a sequence that isn't empty. `axis` counts from the front.
Value concatenated(Builder& b, const Sequence& sequence, int axis, bool isNewAxis);

}  // namespace rlx::compiler
