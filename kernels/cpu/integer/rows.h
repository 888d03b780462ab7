// Lays the window of each output pixel out as one row of a matrix.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/cpu/context.h"
#include "kernels/cpu/dense/convolution_shape.h"

namespace rlx::cpu::integer {

/// Dense channels-last images of 8-bit integers.
struct Images {
  const uint8_t* data = nullptr;
  int64_t bytes = 0;
  uint8_t zero = 0;  ///< As it is stored. It fills the padding.
  bool isSigned = false;
};

/// Rows of unsigned bytes: a signed one has its top bit flipped.
struct Rows {
  uint8_t* data = nullptr;
  int64_t stride = 0;       ///< At least kRowAlignment more than a row's length.
  int32_t* sums = nullptr;  ///< Of each row, unless it is null.
};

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

/// Writes a row of [taps, group inputs] for each of `pixels`, and kRowAlignment zeros after it.
void gatherRows(Isa isa, const Window& window, const FilterShape& filter, const Images& images,
                int64_t group, IndexRange pixels, const Rows& rows);

}  // namespace rlx::cpu::integer
