#pragma once

#include "kernels/cpu/attention/staging.h"

namespace rlx::cpu::attention {

/// Attention for too few queries to fill a vector, as in decoding. Keys and values are read once,
/// where they lie, for all the heads and beams that share them. Each task takes a chunk of keys,
/// and the chunks' partial results are merged afterwards.
class FewQueries {
 public:
  FewQueries(const AttentionProblem& problem, Isa isa);

  int64_t scratchBytes(int workers) const { return sharedBytes_ + workers * workerBytes_; }
  void run(const Context& context) const;

 private:
  /// Some keys of one key head, and the consecutive batches that have them in common.
  struct Chunk {
    IndexRange batches;
    int64_t keyHead = 0;
    IndexRange keys;
  };

  /// It has no batches where the task of an earlier batch takes this one too.
  Chunk chunkOf(int64_t task) const;
  /// The keys or values of at most kBlockKeys positions, where they lie or else in `room`.
  Rows blockOf(const HeadTensor& source, const Chunk& chunk, IndexRange keys, int64_t columns,
               float* room) const;
  void attendChunk(const Chunk& chunk, Sums partials, std::byte* scratch) const;
  bool mayHaveOverflowed(Sums partials, int64_t rows) const;
  void merge(int64_t batch, int64_t keyHead, const float* partials, std::byte* scratch) const;
  /// The query that is row `row` among those of a key head.
  HeadRows queryOf(int64_t batch, int64_t keyHead, int64_t row) const;

  const AttentionProblem& problem_;
  Isa isa_;
  const Steps& steps_;
  int64_t rows_;         ///< Of one batch and key head.
  int64_t mostBatches_;  ///< Of a chunk.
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
