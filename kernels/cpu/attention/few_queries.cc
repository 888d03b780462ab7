#include "kernels/cpu/attention/few_queries.h"

#include <algorithm>
#include <cmath>

#include "kernels/cpu/elementwise/convert.h"

namespace rlx::cpu::attention {
namespace {

constexpr int64_t kChunkKeys = 256;

/// What follows the sums in a row's result for one chunk.
enum PartialField : uint8_t { kTotal, kGreatest, kSumsScale, kPartialFields };

}  // namespace

FewQueries::FewQueries(const AttentionProblem& problem, Isa isa)
    : problem_(problem),
      isa_(isa),
      steps_(stepsFor(isa)),
      rows_(problem.shape.group() * problem.shape.queries),
      chunks_(divideRoundingUp(problem.shape.keys, kChunkKeys)),
      partialStride_(roundUp(problem.shape.valueDepth + kPartialFields, steps_.lanes)) {
  const AttentionShape& shape = problem.shape;
  ScratchLayout one;
  one.addFloats(chunks_, partialStride_);
  ScratchLayout shared;
  shared.addFloats(shape.batch * shape.keyHeads * rows_, one.bytes() / int64_t{sizeof(float)});
  sharedBytes_ = shared.bytes();

  ScratchLayout layout;
  queries_ = layout.addFloats(rows_, shape.depth);
  // Merging keeps a weight for each chunk here.
  scores_ = layout.addFloats(std::max(rows_, divideRoundingUp(chunks_, kChunkKeys)), kChunkKeys);
  mask_ = layout.addFloats(1, kChunkKeys);
  room_ = layout.addFloats(kBlockKeys, std::max(shape.depth, partialStride_));
  program_ = layout.addBytes(maskScratchBytes(problem.mask));
  workerBytes_ = layout.bytes();
}

HeadRows FewQueries::queryOf(int64_t batch, int64_t keyHead, int64_t row) const {
  const AttentionShape& shape = problem_.shape;
  const int64_t query = row % shape.queries;
  return {batch, keyHead * shape.group() + row / shape.queries, {query, query + 1}};
}

HeadRows FewQueries::blockAt(int64_t batch, int64_t keyHead, IndexRange keys) const {
  const KeyRows& rows = problem_.keyRows;
  const int64_t row = rows.at(batch, keys.begin);
  keys.end = std::min(keys.end, keys.begin + kBlockKeys);
  for (int64_t key = keys.begin + 1; rows.keyStride != 0 && key < keys.end; ++key) {
    if (rows.at(batch, key) != row) keys.end = key;
  }
  return {row, keyHead, keys};
}

void FewQueries::attendChunk(int64_t task, float* partials, std::byte* scratch) const {
  const AttentionShape& shape = problem_.shape;
  const int64_t batch = task / chunks_ / shape.keyHeads;
  const int64_t keyHead = task / chunks_ % shape.keyHeads;
  const int64_t first = task % chunks_ * kChunkKeys;
  const IndexRange keys{first, std::min(first + kChunkKeys, shape.keys)};
  float* const queries = floatsAt(scratch, queries_);
  float* const scores = floatsAt(scratch, scores_);
  // Calls `step(row, block, count, weights)` for each block of the chunk and each row.
  const auto forEachBlock = [&](const HeadTensor& source, int64_t columns, const auto& step) {
    for (int64_t key = keys.begin; key < keys.end;) {
      const HeadRows place = blockAt(batch, keyHead, {key, keys.end});
      const Rows block = floatRows(isa_, source, place, columns, floatsAt(scratch, room_));
      for (int64_t row = 0; row < rows_; ++row) {
        step(row, block, place.rows.size(), scores + row * kChunkKeys + key - keys.begin);
      }
      key = place.rows.end;
    }
  };

  for (int64_t row = 0; row < rows_; ++row) {
    loadRows(isa_, problem_.q, queryOf(batch, keyHead, row), shape.depth,
             queries + row * shape.depth, shape.depth);
  }
  steps_.scale(queries, rows_ * shape.depth, queryScaleOf(problem_.scoring));
  forEachBlock(problem_.k, shape.depth, [&](int64_t row, Rows block, int64_t count, float* dots) {
    steps_.dots(queries + row * shape.depth, block, count, shape.depth, dots);
  });
  float* const mask = problem_.mask.program != nullptr ? floatsAt(scratch, mask_) : nullptr;
  for (int64_t row = 0; row < rows_; ++row) {
    if (mask != nullptr) {
      evaluateMask(problem_.mask, queryOf(batch, keyHead, row), keys, mask, kChunkKeys,
                   scratch + program_);
    }
    const RowStatistics statistics =
        steps_.weigh(scores + row * kChunkKeys, mask, keys.size(), problem_.scoring);
    float* const partial = partials + row * partialStride_;
    std::fill_n(partial, shape.valueDepth, 0.0F);
    partial[shape.valueDepth + kTotal] = statistics.total;
    partial[shape.valueDepth + kGreatest] = statistics.greatest;
    partial[shape.valueDepth + kSumsScale] = 1;
  }
  const auto addValues = [&](int64_t row, Rows block, int64_t count, const float* weights) {
    steps_.accumulate(weights, block, count, shape.valueDepth, partials + row * partialStride_);
  };
  forEachBlock(problem_.v, shape.valueDepth, addValues);
  if (!mayHaveOverflowed(partials)) return;

  // Until they are divided by their total, the weights add up to as much as there are keys.
  for (int64_t row = 0; row < rows_; ++row) {
    steps_.scale(scores + row * kChunkKeys, keys.size(), 1.0F / kChunkKeys);
    float* const partial = partials + row * partialStride_;
    std::fill_n(partial, shape.valueDepth, 0.0F);
    partial[shape.valueDepth + kSumsScale] = kChunkKeys;
  }
  forEachBlock(problem_.v, shape.valueDepth, addValues);
}

bool FewQueries::mayHaveOverflowed(const float* partials) const {
  for (int64_t row = 0; row < rows_; ++row, partials += partialStride_) {
    float squares = 0;
    steps_.dots(partials, {partials}, 1, problem_.shape.valueDepth, &squares);
    if (!std::isfinite(squares)) return true;
  }
  return false;
}

void FewQueries::merge(int64_t batch, int64_t keyHead, const float* partials,
                       std::byte* scratch) const {
  const int64_t depth = problem_.shape.valueDepth;
  float* const weights = floatsAt(scratch, scores_);
  float* const sums = floatsAt(scratch, room_);
  for (int64_t row = 0; row < rows_; ++row) {
    const Rows parts{partials + row * partialStride_, rows_ * partialStride_};
    for (int64_t chunk = 0; chunk < chunks_; ++chunk) {
      weights[chunk] = parts.from(chunk).data[depth + kGreatest];
    }
    steps_.weigh(weights, nullptr, chunks_, {});
    float total = 0;
    for (int64_t chunk = 0; chunk < chunks_; ++chunk) {
      total += weights[chunk] * parts.from(chunk).data[depth + kTotal];
    }
    std::fill_n(sums, depth, 0.0F);
    if (total > 0 || !problem_.zeroesNan) {
      for (int64_t chunk = 0; chunk < chunks_; ++chunk) {
        weights[chunk] = weights[chunk] / total * parts.from(chunk).data[depth + kSumsScale];
      }
      steps_.accumulate(weights, parts, chunks_, depth, sums);
    }
    const HeadRows query = queryOf(batch, keyHead, row);
    convert(isa_, ElementType::Float32, sums, problem_.y.type,
            problem_.y.at(batch, query.head, query.rows.begin), depth);
  }
}

void FewQueries::run(const Context& context) const {
  const AttentionShape& shape = problem_.shape;
  float* const partials = floatsAt(context.scratch, 0);
  const int64_t chunkFloats = rows_ * partialStride_;
  const auto scratchOf = [&](int worker) {
    return context.scratch + sharedBytes_ + worker * workerBytes_;
  };
  const int64_t tasksOfBatch = shape.keyHeads * chunks_;
  parallelFor(context, shape.batch * tasksOfBatch, [&](int64_t turn, int worker) {
    // Beams take turns at a chunk, while the keys that they share are in the cache.
    const int64_t task =
        problem_.keyRows.arePresent ? turn % shape.batch * tasksOfBatch + turn / shape.batch : turn;
    attendChunk(task, partials + task * chunkFloats, scratchOf(worker));
  });
  parallelFor(context, shape.batch, [&](int64_t batch, int worker) {
    for (int64_t keyHead = 0; keyHead < shape.keyHeads; ++keyHead) {
      const int64_t firstTask = (batch * shape.keyHeads + keyHead) * chunks_;
      merge(batch, keyHead, partials + firstTask * chunkFloats, scratchOf(worker));
    }
  });
}

}  // namespace rlx::cpu::attention
