// Attention without a matrix of scores: memory is linear in the number of keys.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/cpu/context.h"
#include "kernels/cpu/elementwise/elementwise.h"
#include "kernels/element_type.h"

namespace rlx::cpu {

/// A tensor of [batch, head, row, column]. Strides count elements.
struct HeadTensor {
  std::byte* data = nullptr;
  ElementType type = ElementType::Float32;
  int64_t batchStride = 0;
  int64_t headStride = 0;
  int64_t rowStride = 0;
  int64_t columnStride = 1;  ///< 1, or 0 for a mask's input that is the same for all keys.

  std::byte* at(int64_t batch, int64_t head, int64_t row, int64_t column = 0) const {
    const int64_t offset =
        batch * batchStride + head * headStride + row * rowStride + column * columnStride;
    return data + offset * elementSize(type);
  }
};

struct AttentionShape {
  int64_t batch = 0;
  int64_t heads = 0;
  int64_t keyHeads = 0;  ///< Divides `heads`. Consecutive heads share one.
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t depth = 0;
  int64_t valueDepth = 0;

  int64_t group() const { return heads / keyHeads; }
};

/// What becomes of a score between the dot product and the softmax, in this order.
struct Scoring {
  float scale = 1;
  float cap = 0;              ///< Unless it is 0, a score s becomes cap * tanh(s / cap).
  bool maskReplaces = false;  ///< The mask replaces scores wherever it isn't 0; else it is added.
};

/// mask[batch, head, query, key] = program(inputs...), as float32.
struct AttentionMask {
  const ElementwiseKernel* program = nullptr;  ///< Null: there is no mask.
  int inputCount = 0;
  std::array<HeadTensor, Program::kMaxOperands> inputs;
};

/// Where along the batch axis of k and v each key of each batch lies. Beams thus share the keys
/// that they have in common, and a batch that has lost rows finds those of the others.
struct KeyRows {
  bool arePresent = false;  ///< Otherwise each batch has its own.
  const int64_t* data = nullptr;
  int64_t batchStride = 0;
  int64_t keyStride = 0;

  int64_t at(int64_t batch, int64_t key) const {
    return arePresent ? data[batch * batchStride + key * keyStride] : batch;
  }
};

struct AttentionProblem {
  AttentionShape shape;
  Scoring scoring;
  bool zeroesNan = false;  ///< A row whose softmax is NaN gives zeros.
  /// The scratch for `shape` also serves a problem that differs only in having fewer keys.
  bool mayLoseKeys = false;
  HeadTensor q;
  HeadTensor k;
  HeadTensor v;
  HeadTensor y;
  AttentionMask mask;
  KeyRows keyRows;
};

/// For a context of just that many workers.
int64_t attentionScratchBytes(const AttentionProblem& problem, Isa isa, int workers);

/// y = softmax(scored(q . k)) v, in float32 whatever the tensors' float type. y must overlap
/// nothing. Keys that the mask hides from a whole tile of queries may be left unread, so a NaN
/// among them need not reach y.
void attend(const Context& context, const AttentionProblem& problem);

}  // namespace rlx::cpu
