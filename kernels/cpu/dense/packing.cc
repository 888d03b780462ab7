#include "kernels/cpu/dense/packing.h"

#include <algorithm>
#include <cstring>

// Moving four floats at a time is enough here, so one target serves all.
#define HWY_COMPILE_ONLY_STATIC
#include "kernels/cpu/dispatch.h"

#include <hwy/highway.h>

namespace rlx::cpu {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int64_t kSquare = 4;

/// Transposes four columns of four adjacent elements into four rows of a panel.
void transposeSquare(const float* source, int64_t columnStride, float* target) {
  const hn::FixedTag<float, kSquare> tag;
  const auto first = hn::LoadU(tag, source);
  const auto second = hn::LoadU(tag, source + columnStride);
  const auto third = hn::LoadU(tag, source + 2 * columnStride);
  const auto fourth = hn::LoadU(tag, source + 3 * columnStride);
  const auto evenLow = hn::InterleaveLower(tag, first, third);
  const auto oddLow = hn::InterleaveLower(tag, second, fourth);
  const auto evenHigh = hn::InterleaveUpper(tag, first, third);
  const auto oddHigh = hn::InterleaveUpper(tag, second, fourth);
  hn::StoreU(hn::InterleaveLower(tag, evenLow, oddLow), tag, target);
  hn::StoreU(hn::InterleaveUpper(tag, evenLow, oddLow), tag, target + kPanelColumns);
  hn::StoreU(hn::InterleaveLower(tag, evenHigh, oddHigh), tag, target + 2 * kPanelColumns);
  hn::StoreU(hn::InterleaveUpper(tag, evenHigh, oddHigh), tag, target + 3 * kPanelColumns);
}

/// Packs a matrix of at most kPanelColumns columns.
void packPanel(const StridedMatrix& matrix, float* panel) {
  const bool whole = matrix.columns == kPanelColumns;
  int64_t row = 0;
  if (whole && matrix.columnStride == 1) {
    for (; row < matrix.rows; ++row) {
      std::memcpy(panel + row * kPanelColumns, matrix.data + row * matrix.rowStride,
                  kPanelColumns * sizeof(float));
    }
  } else if (whole && matrix.rowStride == 1) {
    for (; row + kSquare <= matrix.rows; row += kSquare) {
      for (int64_t column = 0; column < kPanelColumns; column += kSquare) {
        transposeSquare(matrix.data + row + column * matrix.columnStride, matrix.columnStride,
                        panel + row * kPanelColumns + column);
      }
    }
  }
  for (; row < matrix.rows; ++row) {
    float* target = panel + row * kPanelColumns;
    std::fill_n(target, kPanelColumns, 0.0F);
    for (int64_t column = 0; column < matrix.columns; ++column) {
      target[column] = matrix.data[row * matrix.rowStride + column * matrix.columnStride];
    }
  }
}

}  // namespace

int64_t interleaveThreePlanes(const float* first, int64_t planeStride, int64_t count,
                              float* target) {
  const hn::FixedTag<float, kSquare> tag;
  int64_t done = 0;
  for (; done + kSquare <= count; done += kSquare) {
    const float* source = first + done;
    hn::StoreInterleaved3(hn::LoadU(tag, source), hn::LoadU(tag, source + planeStride),
                          hn::LoadU(tag, source + 2 * planeStride), tag, target + 3 * done);
  }
  return done;
}

void packPanels(const StridedMatrix& matrix, float* packed) {
  // A band of a row-major source stays in cache while every panel takes its share of it.
  const int64_t bandRows = matrix.columnStride == 1 ? 32 : matrix.rows;
  for (int64_t row = 0; row < matrix.rows; row += bandRows) {
    for (int64_t column = 0; column < matrix.columns; column += kPanelColumns) {
      StridedMatrix part = matrix;
      part.data += row * matrix.rowStride + column * matrix.columnStride;
      part.rows = std::min(bandRows, matrix.rows - row);
      part.columns = std::min(kPanelColumns, matrix.columns - column);
      packPanel(part, packed + column * matrix.rows + row * kPanelColumns);
    }
  }
}

}  // namespace rlx::cpu
