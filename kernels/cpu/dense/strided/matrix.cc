#include "kernels/cpu/dense/strided/matrix.h"

#include <algorithm>

// Moving 16 bytes at a time is enough here, so one target serves all.
#define HWY_COMPILE_ONLY_STATIC
#include "kernels/cpu/dispatch.h"

#include <hwy/highway.h>

namespace rlx::cpu {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int64_t kLineBytes = 64;

template <typename T>
constexpr int64_t kLanes = 16 / sizeof(T);
template <typename T>
constexpr hn::FixedTag<T, kLanes<T>> kTag;

template <typename T>
HWY_INLINE void copyRow(const T* source, int64_t count, T* target) {
  const auto copyVector = [&](int64_t at) {
    hn::StoreU(hn::LoadU(kTag<T>, source + at), kTag<T>, target + at);
  };
  int64_t at = 0;
  for (; at + 4 * kLanes<T> <= count; at += 4 * kLanes<T>) {
    HWY_UNROLL(4)
    for (int64_t part = 0; part < 4; ++part) copyVector(at + part * kLanes<T>);
  }
  for (; at + kLanes<T> <= count; at += kLanes<T>) copyVector(at);
  for (; at < count; ++at) target[at] = source[at];
}

/// Turns kLanes columns of as many adjacent elements into rows.
template <typename T>
HWY_INLINE void transposeSquare(const T* source, int64_t columnStride, T* target,
                                int64_t rowStride) {
  const auto tag = kTag<T>;
  const auto column = [&](int64_t index) { return hn::LoadU(tag, source + index * columnStride); };
  const auto storeRows = [&](auto even, auto odd, int64_t row) {
    hn::StoreU(hn::InterleaveLower(tag, even, odd), tag, target + row * rowStride);
    hn::StoreU(hn::InterleaveUpper(tag, even, odd), tag, target + (row + 1) * rowStride);
  };
  const auto first = column(0);
  const auto second = column(1);
  if constexpr (kLanes<T> == 2) {
    storeRows(first, second, 0);
  } else {
    const auto third = column(2);
    const auto fourth = column(3);
    storeRows(hn::InterleaveLower(tag, first, third), hn::InterleaveLower(tag, second, fourth), 0);
    storeRows(hn::InterleaveUpper(tag, first, third), hn::InterleaveUpper(tag, second, fourth), 2);
  }
}

/// Goes down bands of a few columns. Strides that are powers of two crowd lines into one set of the
/// cache, so each is used up while few others are open.
template <typename T>
void transposeSquares(Matrix<const T> source, Matrix<T> target) {
  constexpr int64_t kBand = 8;
  for (int64_t band = 0; band < source.columns; band += kBand) {
    const int64_t end = std::min(band + kBand, source.columns);
    for (int64_t row = 0; row < source.rows; row += kLanes<T>) {
      const T* from = source.data + row + band * source.columnStride;
      T* to = target.data + row * target.rowStride;
      for (int64_t column = band; column < end; column += kLanes<T>) {
        transposeSquare(from, source.columnStride, to + column, target.rowStride);
        from += kLanes<T> * source.columnStride;
      }
    }
  }
}

}  // namespace

template <typename T>
HWY_NOINLINE void copyMatrix(ConstMatrix<T> source, Matrix<T> target) {
  if (source.columnStride == 1) {
    for (int64_t row = 0; row < source.rows; ++row) {
      copyRow(source.at(row), source.columns, target.at(row));
    }
    return;
  }
  const int64_t height = source.rowStride == 1 ? source.rows & -kLanes<T> : 0;
  const int64_t width = source.columns & -kLanes<T>;
  transposeSquares(source.block(0, 0, height, width), target);
  for (int64_t row = width < source.columns ? 0 : height; row < source.rows; ++row) {
    for (int64_t column = row < height ? width : 0; column < source.columns; ++column) {
      target.at(row)[column] = source(row, column);
    }
  }
}

template <typename T>
void copyToPanels(ConstMatrix<T> source, int64_t width, T* panels) {
  // Dense rows are read a few at a time from end to end, which is what prefetchers follow.
  const int64_t bandRows = source.columnStride == 1 ? 8 : source.rows;
  for (int64_t row = 0; row < source.rows; row += bandRows) {
    const int64_t height = std::min(bandRows, source.rows - row);
    // They don't cross from one row to the next, though.
    const int64_t ahead = std::min(row + 2 * bandRows, source.rows);
    for (int64_t next = row + bandRows; next < ahead; ++next) {
      for (int64_t column = 0; column < source.columns; column += kLineBytes / sizeof(T)) {
        __builtin_prefetch(source.at(next, column));
      }
    }
    for (int64_t column = 0; column < source.columns; column += width) {
      const int64_t count = std::min(width, source.columns - column);
      copyMatrix<T>(source.block(row, column, height, count),
                    {panels + column * source.rows + row * width, height, count, width});
    }
  }
}

template void copyMatrix(Matrix<const float>, Matrix<float>);
template void copyMatrix(Matrix<const double>, Matrix<double>);
template void copyToPanels(Matrix<const float>, int64_t, float*);
template void copyToPanels(Matrix<const double>, int64_t, double*);

}  // namespace rlx::cpu
