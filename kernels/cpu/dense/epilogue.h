#pragma once

#include <cstdint>
#include <limits>

namespace rlx::cpu {

/// The numbers from `begin` up to, and without, `end`.
struct IndexRange {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

/// What a matmul or convolution does with its sums:
/// y[row, column] = finish(clamp(sum + bias[column] + residual[row, column])).
/// Rows are numbered through all batches; a convolution's rows are its output pixels.
struct Epilogue {
  using Finish = void (*)(const void* closure, IndexRange rows, IndexRange columns, int worker);

  const float* bias = nullptr;
  const float* residual = nullptr;  ///< May be y itself, with y's stride.
  int64_t residualStride = 0;
  float lowest = -std::numeric_limits<float>::infinity();  ///< A NaN passes the clamp.
  float highest = std::numeric_limits<float>::infinity();
  /// Called once for each block of y, by the worker that has just stored it.
  Finish finish = nullptr;
  const void* closure = nullptr;

  /// The bias and residual of the part of y that starts at [row, column].
  Epilogue from(int64_t row, int64_t column) const {
    Epilogue part = *this;
    if (bias != nullptr) part.bias += column;
    if (residual != nullptr) part.residual += row * residualStride + column;
    return part;
  }

  void finishBlock(IndexRange rows, IndexRange columns, int worker) const {
    if (finish != nullptr) finish(closure, rows, columns, worker);
  }
};

}  // namespace rlx::cpu
