#pragma once

#include <array>
#include <cstdint>

#include "kernels/cpu/dense/window.h"

namespace rlx::cpu {

/// Strides of [batch, depth, height, width, channels].
struct ImageStrides {
  int64_t image = 0;
  std::array<int64_t, kWindowAxes> axes{};
  int64_t channel = 1;

  /// Of row-major images with the given extents.
  static ImageStrides dense(const std::array<int64_t, kWindowAxes>& extents, int64_t channels) {
    const int64_t line = extents[2] * channels;
    return {extents[0] * extents[1] * line, {extents[1] * line, line, channels}};
  }
};

/// Weights are [taps, groupInputs, groups * groupOutputs], with the taps in row-major order.
struct FilterShape {
  int64_t taps = 1;
  int64_t groups = 1;
  int64_t groupInputs = 0;
  int64_t groupOutputs = 0;

  int64_t inputs() const { return groups * groupInputs; }
  int64_t outputs() const { return groups * groupOutputs; }
  /// Groups with many outputs for their one input run better as products.
  bool isDepthwise() const { return groups > 1 && groupInputs == 1 && groupOutputs < 8; }
  /// Whether depthwise.h's kernel runs it. That also takes groups too narrow for a product's tile,
  /// as in ResNeXt and RegNet.
  bool isChannelwise() const {
    const bool isNarrow = groupInputs == groupOutputs && (groupInputs == 4 || groupInputs == 8);
    return isDepthwise() || (groups > 1 && taps == 9 && isNarrow);
  }
};

/// y[pixel, g * groupOutputs + o] = sum over taps t and i of
/// x[t's pixel, g * groupInputs + i] * weights[t, i, g * groupOutputs + o], with zeros as padding.
struct ConvolutionShape {
  Window window;
  FilterShape filter;  ///< Has window.taps() taps.
  ImageStrides x;
  int64_t yStride = 0;  ///< From one pixel to the next, through all images.
};

}  // namespace rlx::cpu
