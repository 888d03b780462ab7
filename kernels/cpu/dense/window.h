// The geometry that convolution and pooling share.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "kernels/cpu/dense/epilogue.h"
#include "kernels/shape.h"

namespace rlx::cpu {

inline constexpr int kWindowAxes = 3;

/// Tap t of output position p reads input position p * stride - padBefore + t * dilation.
struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t padBefore = 0;
  int64_t padAfter = 0;  ///< Matters only to an average that counts the padding.

  int64_t positionOf(int64_t outputPosition, int64_t tap) const {
    return outputPosition * stride - padBefore + tap * dilation;
  }

  /// The taps that read a position within `bounds`.
  IndexRange tapsWithin(int64_t outputPosition, IndexRange bounds) const {
    const int64_t start = positionOf(outputPosition, 0);
    const auto tapsBelow = [&](int64_t position) {
      const int64_t distance = std::max<int64_t>(0, position - start);
      return std::min(kernel, dilation == 1 ? distance : divideRoundingUp(distance, dilation));
    };
    return {tapsBelow(bounds.begin), tapsBelow(bounds.end)};
  }
  IndexRange tapsInside(int64_t outputPosition) const {
    return tapsWithin(outputPosition, {0, input});
  }

  /// As the axes that an image of fewer than three lacks.
  bool isTrivial() const { return input == 1 && output == 1 && kernel == 1 && padBefore == 0; }

  /// How many positions, padding included, the windows span together.
  int64_t span() const { return (output - 1) * stride + (kernel - 1) * dilation + 1; }
};

/// One output pixel.
struct Pixel {
  int64_t image = 0;
  std::array<int64_t, kWindowAxes> position{};
};

/// A window that slides over images [batch, depth, height, width, channels]. Images of fewer axes
/// leave the first ones at their defaults.
struct Window {
  int64_t batch = 1;
  std::array<WindowAxis, kWindowAxes> axes;

  int64_t taps() const { return axes[0].kernel * axes[1].kernel * axes[2].kernel; }
  int64_t outputLines() const { return batch * axes[0].output * axes[1].output; }
  int64_t outputPixels() const { return outputLines() * axes[2].output; }

  Pixel pixelAt(int64_t number) const {
    Pixel pixel;
    for (int axis = kWindowAxes - 1; axis >= 0; --axis) {
      pixel.position[axis] = number % axes[axis].output;
      number /= axes[axis].output;
    }
    pixel.image = number;
    return pixel;
  }

  void advance(Pixel& pixel) const {
    for (int axis = kWindowAxes - 1; axis >= 0; --axis) {
      if (++pixel.position[axis] < axes[axis].output) return;
      pixel.position[axis] = 0;
    }
    ++pixel.image;
  }

  /// Calls `visit(firstTap, firstInputPixel)` for each line of `pixel`'s window that lies inside
  /// the image. Both are numbered in row-major order, and the input's through all images.
  template <typename Visit>
  [[gnu::always_inline]] void forEachLine(const Pixel& pixel, const Visit& visit) const {
    const IndexRange planes = axes[0].tapsInside(pixel.position[0]);
    const IndexRange lines = axes[1].tapsInside(pixel.position[1]);
    for (int64_t plane = planes.begin; plane < planes.end; ++plane) {
      const int64_t z = pixel.image * axes[0].input + axes[0].positionOf(pixel.position[0], plane);
      for (int64_t line = lines.begin; line < lines.end; ++line) {
        const int64_t y = z * axes[1].input + axes[1].positionOf(pixel.position[1], line);
        visit((plane * axes[1].kernel + line) * axes[2].kernel, y * axes[2].input);
      }
    }
  }

  /// Calls `visit(tap, inputPixel)` for each tap that lies inside the image.
  template <typename Visit>
  [[gnu::always_inline]] void forEachTap(const Pixel& pixel, const Visit& visit) const {
    const IndexRange taps = axes[2].tapsInside(pixel.position[2]);
    forEachLine(pixel, [&](int64_t firstTap, int64_t firstPixel) {
      for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
        visit(firstTap + tap, firstPixel + axes[2].positionOf(pixel.position[2], tap));
      }
    });
  }
};

}  // namespace rlx::cpu
