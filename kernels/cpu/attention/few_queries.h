#pragma once

#include "kernels/cpu/attention/staging.h"

namespace rlx::cpu::attention {

/// Attention for too few queries to fill a vector, as in decoding. Keys and values are read once,
/// where they lie, for all the heads that share them. Each task takes a chunk of keys, and the
/// chunks' partial results are merged afterwards.
class FewQueries {
 public:
  FewQueries(const AttentionProblem& problem, Isa isa);

  int64_t scratchBytes(int workers) const { return sharedBytes_ + workers * workerBytes_; }
  void run(const Context& context) const;

 private:
  void attendChunk(int64_t task, float* partials, std::byte* scratch) const;
  bool mayHaveOverflowed(const float* partials) const;
  void merge(int64_t batch, int64_t keyHead, const float* partials, std::byte* scratch) const;
  /// The query that is row `row` among those of a key head.
  HeadRows queryOf(int64_t batch, int64_t keyHead, int64_t row) const;
  /// The first of these keys, up to a block of them, that lie in one row of the batch.
  HeadRows blockAt(int64_t batch, int64_t keyHead, IndexRange keys) const;

  const AttentionProblem& problem_;
  Isa isa_;
  const Steps& steps_;
  int64_t rows_;
  int64_t chunks_;
  /// A partial result is a row's sums, and then one number for each PartialField.
  int64_t partialStride_;
  int64_t sharedBytes_ = 0;

  // Offsets into a worker's scratch.
  int64_t queries_ = 0;
  int64_t scores_ = 0;
  int64_t mask_ = 0;
  int64_t room_ = 0;
  int64_t program_ = 0;
  int64_t workerBytes_ = 0;
};

}  // namespace rlx::cpu::attention
