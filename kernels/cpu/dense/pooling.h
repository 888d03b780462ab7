// Channels-last pooling over one to three spatial axes. All tensors are dense.
#pragma once

#include <cstdint>

#include "kernels/cpu/context.h"
#include "kernels/cpu/dense/window.h"

namespace rlx::cpu {

/// Plans store these numbers.
enum class Pooling : uint8_t {
  Max,  ///< Propagates NaN. A window wholly in the padding gives minus infinity.
  Sum,
  Average,             ///< Divides by the taps inside the image.
  AverageWithPadding,  ///< Divides by the taps inside the image and its padding.
};

struct PoolingShape {
  Window window;
  int64_t channels = 0;
};

void pool(const Context& context, Pooling pooling, const PoolingShape& shape, const float* x,
          float* y);
void pool(const Context& context, Pooling pooling, const PoolingShape& shape, const double* x,
          double* y);

/// Where each window's first maximum lies: its pixel's row-major number within its image, or -1
/// for a window wholly in the padding.
void locateMaxima(const Context& context, const PoolingShape& shape, const float* x, int64_t* y);
void locateMaxima(const Context& context, const PoolingShape& shape, const double* x, int64_t* y);

}  // namespace rlx::cpu
