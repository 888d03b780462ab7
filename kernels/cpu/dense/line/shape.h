// Convolutions that slide along one axis, and the tiles in which they take fewer multiplies.
#pragma once

#include <cstdint>
#include <optional>

#include "kernels/cpu/dense/convolution_shape.h"

namespace rlx::cpu {

/// A convolution of one group over separate lines of evenly spaced pixels.
struct LineShape {
  int64_t lines = 0;
  WindowAxis axis;  ///< Has a stride or a dilation, not both.
  int64_t inputs = 0;
  int64_t outputs = 0;
  int64_t lineStride = 0;  ///< In x, as is the next.
  int64_t pixelStride = 0;
  int64_t yStride = 0;

  /// With a stride, that many pixels count as one of more channels, under fewer taps.
  int64_t depth() const { return axis.stride * inputs; }
  int64_t taps() const { return divideRoundingUp(axis.kernel, axis.stride); }
};

/// Nothing unless there are outputs, the window has one long axis, and at least 16 input channels
/// are adjacent.
std::optional<LineShape> asLines(const ConvolutionShape& shape);

/// A tile turns `inputs` pixels, one dilation apart, into `points`. Each is multiplied by a matrix
/// of its own, and the products give `inputs - taps + 1` outputs.
struct LineTile {
  static constexpr int64_t kMostPoints = 64;
  static constexpr int64_t kMostPixels = 128;  ///< Inputs times the stride.

  int64_t inputs = 0;  ///< Even, as is the next.
  int64_t points = 0;

  int64_t pairs() const { return points / 2; }
  int64_t outputs(const LineShape& shape) const { return inputs - shape.taps() + 1; }
  bool suits(const LineShape& shape) const;
  /// A dilation's worth of tiles interleave in a band of outputs.
  int64_t countInLine(const LineShape& shape) const;
};

/// Expected times, in multiply-adds at the peak rate.
double directCost(const LineShape& shape);
double tiledCost(const LineShape& shape, LineTile tile);

}  // namespace rlx::cpu
