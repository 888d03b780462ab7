// The vector code of attention. All of it works on float32.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/cpu/attention/attention.h"

namespace rlx::cpu::attention {

/// A tile is 4 broadcast rows by 3 vectors: 12 + 3 + 1 of 16 registers, and enough independent sums
/// for two FMA units. Unlike 6, 4 divides the usual depths of a head.
inline constexpr int kTileRows = 4;
inline constexpr int kPanelVectors = 3;
/// With few queries, so many keys or values stay in the first cache while each passes over them.
inline constexpr int64_t kBlockKeys = 32;

/// A scale that shrinks is applied to the queries, and one that grows to the products. So nothing
/// overflows unless the score does, wherever the graph had its scales.
inline float queryScaleOf(const Scoring& scoring) {
  return std::abs(scoring.scale) <= 1 ? scoring.scale : 1;
}
inline float productScaleOf(const Scoring& scoring) {
  return std::abs(scoring.scale) <= 1 ? 1 : scoring.scale;
}

struct Rows {
  const float* data = nullptr;
  int64_t stride = 0;

  Rows from(int64_t row) const { return {data + row * stride, stride}; }
};

/// Rows that are written.
struct Sums {
  float* data = nullptr;
  int64_t stride = 0;

  Sums from(int64_t row) const { return {data + row * stride, stride}; }
};

/// Which keys matter to a panel.
struct Visibility {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t firstMasked = 0;  ///< Between `begin` and this key the mask is 0.
};

/// The running state of up to kPanelVectors vectors of queries, each query in a lane. So the
/// softmax needs no horizontal step, and neither keys nor values are transposed. Every array is
/// aligned, and has rows of kPanelVectors vectors.
struct Panel {
  int vectors = 0;
  int64_t depth = 0;
  int64_t valueDepth = 0;
  float* queries = nullptr;   ///< A row for each unit of depth.
  float* sums = nullptr;      ///< A row for each unit of value depth, rounded up to kTileRows.
  float* greatest = nullptr;  ///< One row: the score that `sums` and `total` are relative to.
  float* total = nullptr;     ///< One row.
};

struct KeyBlock {
  int64_t count = 0;
  Rows keys;                    ///< Readable up to a multiple of kTileRows rows.
  Rows values;                  ///< Readable up to a multiple of kTileRows columns.
  const float* mask = nullptr;  ///< A panel's row for each key.
  int64_t firstMasked = 0;      ///< The mask is read from this key on.
  float* scores = nullptr;      ///< Room for a panel's row for each readable key.
};

/// The softmax of a row is its weights over `total`, and they are relative to `greatest`.
struct RowStatistics {
  float greatest;
  float total;
};

struct Steps {
  int lanes;

  /// Scales the queries, and clears the rest.
  void (*startPanel)(const Panel& panel, float scale);
  void (*attendBlock)(const Panel& panel, const KeyBlock& block, const Scoring& scoring);
  /// Turns the sums into results, times `scale`. False if a row with sound weights isn't finite.
  bool (*finishPanel)(const Panel& panel, bool zeroesNan, float scale);
  void (*scale)(float* values, int64_t count, float factor);
  Visibility (*surveyMask)(const float* mask, int64_t keys, int vectors);

  /// scores[row][key] = queries[row] . keys[key]. No row's bits depend on the others, here or in
  /// `accumulate`.
  void (*dots)(Rows queries, int64_t rows, Rows keys, int64_t count, int64_t depth, Sums scores);
  /// Turns dot products with scaled queries into weights, in place. `mask` may be null. Both have
  /// room for whole vectors.
  RowStatistics (*weigh)(float* scores, const float* mask, int64_t count, const Scoring& scoring);
  /// sums[row][column] += sum over key of weights[row][key] * values[key][column]
  void (*accumulate)(Rows weights, int64_t rows, Rows values, int64_t count, int64_t columns,
                     Sums sums);
};

const Steps& stepsFor(Isa isa);

}  // namespace rlx::cpu::attention
