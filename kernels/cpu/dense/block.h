// The register-tiled product under every float32 matmul and convolution.
#pragma once

#include <cstdint>

#include "kernels/cpu/context.h"
#include "kernels/cpu/dense/epilogue.h"
#include "kernels/cpu/dense/packing.h"

namespace rlx::cpu {

inline constexpr int kTileRows = 6;

/// Element [row, column] lies at data[panelOffset(column, panelStride) + row * rowStride]. Every
/// panel must be readable in its whole width.
struct Panels {
  const float* data = nullptr;
  int64_t panelStride = 0;
  int64_t rowStride = kPanelColumns;
};

/// y[r, c] = epilogue(sum over s and k of rows[r][segments[s] + k] * b[s * segmentDepth + k, c]).
/// A row of the left-hand side is read in segments so that a convolution's window needs no copy.
/// Each sum is taken in order, so its bits don't depend on how callers split rows and columns.
struct Block {
  const float* const* rows = nullptr;
  int64_t rowCount = 0;  ///< At least one.
  const int64_t* segments = nullptr;
  int64_t segmentCount = 1;
  int64_t segmentDepth = 0;
  Panels b;
  int64_t columns = 0;
  /// The panels that the caller multiplies next, if it knows them: they are prefetched.
  const float* upcoming = nullptr;
  float* y = nullptr;
  int64_t yStride = 0;
  Epilogue epilogue;  ///< Its `finish` is left to the caller.

  /// Makes this block one of several that split the depth, and that share `whole` among them.
  void setDepthStep(const Epilogue& whole, bool first, bool last) {
    epilogue = first ? whole : Epilogue{.residual = y, .residualStride = yStride};
    epilogue.lowest = last ? whole.lowest : Epilogue().lowest;
    epilogue.highest = last ? whole.highest : Epilogue().highest;
  }
};

using BlockKernel = void (*)(const Block& block);

BlockKernel blockKernel(Isa isa);

}  // namespace rlx::cpu
