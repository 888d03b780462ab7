// The layout of the right-hand side of a product, which is the same for every instruction set.
#pragma once

#include <cstdint>

#include "kernels/shape.h"

namespace rlx::cpu {

inline constexpr int64_t kPanelColumns = 16;

/// Element [row, column] lies at data[row * rowStride + column * columnStride].
struct StridedMatrix {
  const float* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t rowStride = 0;
  int64_t columnStride = 1;
};

constexpr int64_t packedElements(int64_t rows, int64_t columns) {
  return rows * roundUp(columns, kPanelColumns);
}

/// Where a column starts among panels that lie `panelStride` apart.
constexpr int64_t panelOffset(uint64_t column, int64_t panelStride) {
  const auto panel = static_cast<int64_t>(column / kPanelColumns);
  return panel * panelStride + static_cast<int64_t>(column % kPanelColumns);
}

/// Writes packedElements() values: [row, column] goes to
/// packed[panelOffset(column, rows * 16) + row * 16], and the last panel is filled up with zeros.
void packPanels(const StridedMatrix& matrix, float* packed);

/// Turns the planes of a colour image into pixels, in whole vectors. Returns how many of the
/// `count` pixels that covered.
int64_t interleaveThreePlanes(const float* first, int64_t planeStride, int64_t count,
                              float* target);

}  // namespace rlx::cpu
