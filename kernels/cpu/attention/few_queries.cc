#include "kernels/cpu/attention/few_queries.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/cpu/elementwise/convert.h"

namespace rlx::cpu::attention {
namespace {

constexpr int64_t kChunkKeys = 256;
/// Beyond this many, sharing a chunk saves little more.
constexpr int64_t kMostBeams = 8;

/// What follows the sums in a row's result for one chunk.
enum PartialField : uint8_t { kTotal, kGreatest, kSumsScale, kPartialFields };

}  // namespace

FewQueries::FewQueries(const AttentionProblem& problem, Isa isa)
    : problem_(problem),
      isa_(isa),
      steps_(stepsFor(isa)),
      rows_(problem.shape.group() * problem.shape.queries),
      mostBatches_(problem.keyRows.arePresent ? std::min(kMostBeams, problem.shape.batch) : 1),
      chunks_(divideRoundingUp(problem.shape.keys, kChunkKeys)),
      partialStride_(roundUp(problem.shape.valueDepth + kPartialFields, steps_.lanes)) {
  const AttentionShape& shape = problem.shape;
  ScratchLayout one;
  one.addFloats(chunks_, partialStride_);
  ScratchLayout shared;
  shared.addFloats(shape.batch * shape.keyHeads * rows_, one.bytes() / int64_t{sizeof(float)});
  sharedBytes_ = shared.bytes();

  ScratchLayout layout;
  const int64_t rows = mostBatches_ * rows_;
  queries_ = layout.addFloats(rows, shape.depth);
  // Merging keeps a weight for each chunk here.
  scores_ = layout.addFloats(std::max(rows, divideRoundingUp(chunks_, kChunkKeys)), kChunkKeys);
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

FewQueries::Chunk FewQueries::chunkOf(int64_t task) const {
  const AttentionShape& shape = problem_.shape;
  const int64_t batch = task % shape.batch;
  const int64_t first = task / shape.batch % chunks_ * kChunkKeys;
  Chunk chunk{{batch, batch},
              task / shape.batch / chunks_,
              {first, std::min(first + kChunkKeys, shape.keys)}};
  const auto followsOn = [&](int64_t later) {
    if (later % mostBatches_ == 0 || later == shape.batch) return false;
    const KeyRows& rows = problem_.keyRows;
    for (int64_t key = chunk.keys.end - 1; key >= first; --key) {
      if (rows.at(later, key) != rows.at(later - 1, key)) return false;
      if (rows.keyStride == 0) break;
    }
    return true;
  };
  if (followsOn(batch)) return chunk;
  do {
    ++chunk.batches.end;
  } while (followsOn(chunk.batches.end));
  return chunk;
}

Rows FewQueries::blockOf(const HeadTensor& source, const Chunk& chunk, IndexRange keys,
                         int64_t columns, float* room) const {
  const auto rowOf = [&](int64_t key) { return problem_.keyRows.at(chunk.batches.begin, key); };
  bool isScattered = false;
  for (int64_t key = keys.begin + 1; problem_.keyRows.keyStride != 0 && key < keys.end; ++key) {
    isScattered = isScattered || rowOf(key) != rowOf(keys.begin);
  }
  if (!isScattered)
    return floatRows(isa_, source, {rowOf(keys.begin), chunk.keyHead, keys}, columns, room);
  for (int64_t key = keys.begin; key < keys.end; ++key) {
    const std::byte* from = source.at(rowOf(key), chunk.keyHead, key);
    float* to = room + (key - keys.begin) * columns;
    if (source.type == ElementType::Float32) {
      std::memcpy(to, from, columns * sizeof(float));
    } else {
      convert(isa_, source.type, from, ElementType::Float32, to, columns);
    }
  }
  return {room, columns};
}

void FewQueries::attendChunk(const Chunk& chunk, Sums partials, std::byte* scratch) const {
  const AttentionShape& shape = problem_.shape;
  const IndexRange keys = chunk.keys;
  const int64_t rows = chunk.batches.size() * rows_;
  const auto queryAt = [&](int64_t row) {
    return queryOf(chunk.batches.begin + row / rows_, chunk.keyHead, row % rows_);
  };
  float* const queries = floatsAt(scratch, queries_);
  const Sums scores{floatsAt(scratch, scores_), kChunkKeys};
  // Calls `step(block, count, its scores)` for each block of the chunk.
  const auto forEachBlock = [&](const HeadTensor& source, int64_t columns, const auto& step) {
    for (int64_t key = keys.begin; key < keys.end; key += kBlockKeys) {
      const IndexRange block{key, std::min(key + kBlockKeys, keys.end)};
      step(blockOf(source, chunk, block, columns, floatsAt(scratch, room_)), block.size(),
           scores.data + key - keys.begin);
    }
  };

  for (int64_t row = 0; row < rows; ++row) {
    loadRows(isa_, problem_.q, queryAt(row), shape.depth, queries + row * shape.depth, shape.depth);
  }
  steps_.scale(queries, rows * shape.depth, queryScaleOf(problem_.scoring));
  forEachBlock(problem_.k, shape.depth, [&](Rows block, int64_t count, float* dots) {
    steps_.dots({queries, shape.depth}, rows, block, count, shape.depth, {dots, kChunkKeys});
  });
  float* const mask = problem_.mask.program != nullptr ? floatsAt(scratch, mask_) : nullptr;
  for (int64_t row = 0; row < rows; ++row) {
    if (mask != nullptr)
      evaluateMask(problem_.mask, queryAt(row), keys, mask, kChunkKeys, scratch + program_);
    const RowStatistics statistics =
        steps_.weigh(scores.from(row).data, mask, keys.size(), problem_.scoring);
    float* const partial = partials.from(row).data;
    std::fill_n(partial, shape.valueDepth, 0.0F);
    partial[shape.valueDepth + kTotal] = statistics.total;
    partial[shape.valueDepth + kGreatest] = statistics.greatest;
    partial[shape.valueDepth + kSumsScale] = 1;
  }
  const auto addValues = [&](Rows block, int64_t count, const float* weights) {
    steps_.accumulate({weights, kChunkKeys}, rows, block, count, shape.valueDepth, partials);
  };
  forEachBlock(problem_.v, shape.valueDepth, addValues);
  if (!mayHaveOverflowed(partials, rows)) return;

  // Until they are divided by their total, the weights add up to as much as there are keys.
  for (int64_t row = 0; row < rows; ++row) {
    steps_.scale(scores.from(row).data, keys.size(), 1.0F / kChunkKeys);
    float* const partial = partials.from(row).data;
    std::fill_n(partial, shape.valueDepth, 0.0F);
    partial[shape.valueDepth + kSumsScale] = kChunkKeys;
  }
  forEachBlock(problem_.v, shape.valueDepth, addValues);
}

bool FewQueries::mayHaveOverflowed(Sums partials, int64_t rows) const {
  for (int64_t row = 0; row < rows; ++row) {
    const Rows sums{partials.from(row).data};
    float squares = 0;
    steps_.dots(sums, 1, sums, 1, problem_.shape.valueDepth, {&squares});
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
    const Rows parts{partials + row * partialStride_,
                     problem_.shape.batch * rows_ * partialStride_};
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
      steps_.accumulate({weights}, 1, parts, chunks_, depth, {sums});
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
  // The batch is the innermost of a task's number, so a chunk's partial results are consecutive.
  parallelFor(context, shape.keyHeads * chunks_ * shape.batch, [&](int64_t task, int worker) {
    const Chunk chunk = chunkOf(task);
    if (chunk.batches.size() == 0) return;
    attendChunk(chunk, {partials + task * chunkFloats, partialStride_}, scratchOf(worker));
  });
  parallelFor(context, shape.batch, [&](int64_t batch, int worker) {
    for (int64_t keyHead = 0; keyHead < shape.keyHeads; ++keyHead) {
      const int64_t firstTask = keyHead * chunks_ * shape.batch + batch;
      merge(batch, keyHead, partials + firstTask * chunkFloats, scratchOf(worker));
    }
  });
}

}  // namespace rlx::cpu::attention
