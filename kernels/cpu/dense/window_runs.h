// Output pixels whose windows can be treated alike.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/cpu/dense/window.h"

namespace rlx::cpu {

/// Whether each output pixel reads just the input pixel of its own number.
inline bool isPointwise(const Window& window) {
  return std::ranges::all_of(window.axes, [](const WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.padBefore == 0 && axis.output == axis.input;
  });
}

/// Calls `visit(firstPixel, positionsAmongPixels)` for each run of neighbours in a line whose
/// windows have the same taps inside the image.
template <typename Visit>
[[gnu::always_inline]] inline void forEachRun(const Window& window, IndexRange pixels,
                                              const Visit& visit) {
  const WindowAxis& across = window.axes[2];
  const int64_t room = across.input + across.padBefore - (across.kernel - 1) * across.dilation;
  const int64_t interiorEnd = std::min(across.output, divideRoundingUp(room, across.stride));
  Pixel pixel = window.pixelAt(pixels.begin);
  for (int64_t index = 0; index < pixels.size(); window.advance(pixel)) {
    const int64_t interior =
        across.positionOf(pixel.position[2], 0) >= 0 ? interiorEnd - pixel.position[2] : 0;
    const int64_t count = std::clamp<int64_t>(interior, 1, pixels.size() - index);
    visit(pixel, IndexRange{index, index + count});
    index += count;
    pixel.position[2] += count - 1;
  }
}

}  // namespace rlx::cpu
