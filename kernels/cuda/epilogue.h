#pragma once

#include <cstdint>

namespace rlx::cuda {

/// y = clamp(sum + bias + residual), where y is a matrix of evenly spaced rows. All have y's type.
struct Epilogue {
  const void* bias = nullptr;      ///< One for each column.
  const void* residual = nullptr;  ///< It may be y.
  int64_t residualStride = 0;
  float lowest;
  float highest;
};

}  // namespace rlx::cuda
