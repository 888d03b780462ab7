#include "kernels/cpu/dense/strided/tiles.h"

#include <algorithm>

#include "kernels/cpu/dispatch.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/dense/strided/tiles.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/dense/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE::dense {
namespace {

// Two FMA units with a latency of four need eight independent sums. Six rows of two vectors take
// 12 + 2 + 1 of 16 registers, and six rows of four take 24 + 4 + 1 of 32.
constexpr int kPanelVectors = HWY_MAX_BYTES >= 64 ? 4 : 2;
constexpr int kRowVectors = 8;
constexpr int64_t kLineBytes = 64;

template <typename T>
constexpr int64_t kLanesOf = hn::MaxLanes(hn::ScalableTag<T>());

/// Up to kRows rows of a product.
template <typename T, int kRows>
class Band {
 public:
  /// Rows that c lacks repeat its last, and are not stored.
  HWY_INLINE Band(const Product<T>& product, const T* a, int64_t firstRow)
      : product_(product), c_(product.c.at(firstRow)), rows_(product.c.rows - firstRow) {
    RLX_UNROLLED
    for (int row = 0; row < kRows; ++row) {
      a_[row] = a + std::min<int64_t>(row, rows_ - 1) * product.a.rowStride;
    }
  }

  /// Computes kVectors vectors from `column` on. `b` is at that column.
  template <int kVectors, typename Tag>
  HWY_INLINE void multiplyTile(Tag tag, int64_t column, const T* b) const {
    constexpr int64_t kWidth = hn::MaxLanes(Tag());
    hn::Vec<Tag> sums[kRows][kVectors];
    RLX_UNROLLED
    for (int row = 0; row < kRows; ++row) {
      RLX_UNROLLED
      for (int vector = 0; vector < kVectors; ++vector) sums[row][vector] = hn::Zero(tag);
    }
    const int64_t aStep = product_.a.columnStride;
    const int64_t bStep = product_.b.rowStride;
    int64_t index = 0;
    int64_t left = product_.depth();
    do {
      RLX_UNROLLED
      for (int row = 0; row < kRows; ++row) {
        const auto factor = hn::Set(tag, a_[row][index]);
        RLX_UNROLLED
        for (int vector = 0; vector < kVectors; ++vector) {
          auto& sum = sums[row][vector];
          sum = hn::MulAdd(factor, hn::LoadU(tag, b + vector * kWidth), sum);
        }
      }
      advance(index, aStep);
      advance(b, bStep);
    } while (--left > 0);

    const bool keeps = product_.update != Update::Assign;
    const auto sign = hn::Set(tag, product_.update == Update::Subtract ? -1 : 1);
    const int64_t cStep = product_.c.rowStride;
    T* c = c_ + column;
    RLX_UNROLLED
    for (int row = 0; row < kRows; ++row) {
      if (row > 0 && row >= rows_) break;
      if (keeps) {
        RLX_UNROLLED
        for (int vector = 0; vector < kVectors; ++vector) {
          auto& sum = sums[row][vector];
          sum = hn::MulAdd(sum, sign, hn::LoadU(tag, c + vector * kWidth));
        }
      }
      RLX_UNROLLED
      for (int vector = 0; vector < kVectors; ++vector) {
        hn::StoreU(sums[row][vector], tag, c + vector * kWidth);
      }
      advance(c, cStep);
    }
  }

  /// Covers the rest of the columns with ever narrower vectors. Masked stores would be slower, and
  /// would stall the loads of whatever comes next. `b` is at `column`.
  HWY_INLINE void multiplyRest(int64_t column, int64_t end, const T* b) const {
    const auto cover = [&](auto tag) HWY_ATTR {
      constexpr int64_t kWidth = hn::MaxLanes(decltype(tag)());
      for (; column + kWidth <= end; column += kWidth, b += kWidth) multiplyTile<1>(tag, column, b);
    };
    if constexpr (HWY_MAX_BYTES > 16) cover(hn::ScalableTag<T>());
    cover(hn::CappedTag<T, 16 / sizeof(T)>());
    cover(hn::CappedTag<T, 1>());
  }

 private:
  const Product<T> product_;  ///< A copy, which no store to c can change.
  const T* a_[kRows];
  T* c_;
  int64_t rows_;
};

/// Asks for a line of each row of a band, whose strides hide them from the hardware.
template <typename T>
HWY_INLINE void prefetchBand(const T* first, int64_t bytesAhead, int64_t rowStride) {
  RLX_UNROLLED
  for (int row = 0; row < kBandRows; ++row) {
    prefetchAhead(first, bytesAhead);
    advance(bytesAhead, rowStride * sizeof(T));
  }
}

template <typename T, int kRows>
HWY_NOINLINE void multiplyBand(const Product<T>& product, const T* a, int64_t row,
                               int64_t panelStride) {
  constexpr int64_t kWidth = kPanelVectors * kLanesOf<T>;
  const Band<T, kRows> band(product, a, row);
  const int64_t end = product.c.columns;
  const int64_t wanted = row + kRows + product.lastDiagonal;
  const bool isPacked = panelStride > kWidth;
  const T* b = product.b.data;
  int64_t column = 0;
  for (; column + kWidth <= end && column < wanted; column += kWidth, b += panelStride) {
    if constexpr (kRows == kBandRows) {
      for (int64_t bytes = kLineBytes - 1; bytes < kWidth * sizeof(T); bytes += kLineBytes) {
        prefetchBand(product.c.at(row) + column, bytes, product.c.rowStride);
      }
      // Over a block's 16 or so panels, this covers the next band.
      const int64_t next = (kBandRows * product.a.rowStride + 2 * column) * sizeof(T);
      for (int64_t bytes = 0; bytes < 2 * kWidth * sizeof(T) && isPacked; bytes += kLineBytes) {
        if (2 * column < product.depth()) prefetchBand(a, next + bytes, product.a.rowStride);
      }
    }
    band.template multiplyTile<kPanelVectors>(hn::ScalableTag<T>(), column, b);
  }
  if (column < wanted) band.multiplyRest(column, end, b);
}

template <typename T>
void multiplyTiles(const Product<T>& product, int64_t bandStride, int64_t panelStride) {
  // Only factorizations come here with float, and their blocks have many rows. Few CPUs
  // have only SSE2, so its code is kept small.
  constexpr bool kHasShortBands = sizeof(T) == sizeof(double) && HWY_TARGET != HWY_SSE2;
  const T* a = product.a.data;
  for (int64_t row = 0; row < product.c.rows; row += kBandRows, a += bandStride) {
    if constexpr (kHasShortBands) {
      const int64_t left = product.c.rows - row;
      if (left <= 2) return multiplyBand<T, 2>(product, a, row, panelStride);
      if (left <= 4) return multiplyBand<T, 4>(product, a, row, panelStride);
    }
    multiplyBand<T, kBandRows>(product, a, row, panelStride);
  }
}

template <typename T>
void multiplyRow(const Product<T>& product) {
  const Band<T, 1> band(product, product.a.data, 0);
  const hn::ScalableTag<T> tag;
  const int64_t end = product.c.columns;
  const T* b = product.b.data;
  int64_t column = 0;
  for (; column + kRowVectors * kLanesOf<T> <= end; column += kRowVectors * kLanesOf<T>) {
    band.template multiplyTile<kRowVectors>(tag, column, b + column);
  }
  for (; column + 3 * kLanesOf<T> <= end; column += 3 * kLanesOf<T>) {
    band.template multiplyTile<3>(tag, column, b + column);
  }
  band.multiplyRest(column, end, b + column);
}

/// The products of x with kRows rows that lie `stride` apart, each summed in kSums vectors.
template <int kRows, int kSums, typename T>
HWY_INLINE void dotRows(const T* a, int64_t stride, const T* x, int64_t depth,
                        T (&results)[kRows]) {
  const hn::ScalableTag<T> tag;
  hn::Vec<decltype(tag)> sums[kRows][kSums];
  RLX_UNROLLED
  for (int row = 0; row < kRows; ++row) {
    RLX_UNROLLED
    for (int sum = 0; sum < kSums; ++sum) sums[row][sum] = hn::Zero(tag);
  }
  const auto addVector = [&](int64_t at, int sum) HWY_ATTR {
    const auto factor = hn::LoadU(tag, x + at);
    RLX_UNROLLED
    for (int row = 0; row < kRows; ++row) {
      sums[row][sum] = hn::MulAdd(factor, hn::LoadU(tag, a + row * stride + at), sums[row][sum]);
    }
  };
  int64_t at = 0;
  for (; at + kSums * kLanesOf<T> <= depth; at += kSums * kLanesOf<T>) {
    RLX_UNROLLED
    for (int sum = 0; sum < kSums; ++sum) addVector(at + sum * kLanesOf<T>, sum);
  }
  for (; at + kLanesOf<T> <= depth; at += kLanesOf<T>) addVector(at, 0);
  RLX_UNROLLED
  for (int row = 0; row < kRows; ++row) {
    RLX_UNROLLED
    for (int sum = 1; sum < kSums; ++sum) sums[row][0] = hn::Add(sums[row][0], sums[row][sum]);
    results[row] = hn::ReduceSum(tag, sums[row][0]);
  }
  for (; at < depth; ++at) {
    RLX_UNROLLED
    for (int row = 0; row < kRows; ++row) results[row] += x[at] * a[row * stride + at];
  }
}

/// Computes `row` and the kRows - 1 rows that follow it at distances of `spacing`.
template <int kRows, int kSums, typename T>
HWY_INLINE void multiplyRowsByDots(const Product<T>& product, int64_t row, int64_t spacing) {
  const T sign = product.update == Update::Subtract ? -1 : 1;
  const bool keeps = product.update != Update::Assign;
  for (int64_t column = 0; column < product.c.columns; ++column) {
    T results[kRows];
    dotRows<kRows, kSums>(product.a.at(row), spacing * product.a.rowStride, product.b.at(0, column),
                          product.depth(), results);
    RLX_UNROLLED
    for (int index = 0; index < kRows; ++index) {
      T& c = product.c(row + index * spacing, column);
      c = keeps ? c + sign * results[index] : results[index];
    }
  }
}

template <typename T>
void multiplyByDots(const Product<T>& given, bool isBackwards) {
  const Product<T> product = given;  // So that stores to c don't force it to be read again.
  // A row from each quarter: memory delivers most to a few long streams.
  const int64_t quarter = product.c.rows / 4;
  for (int64_t step = 0; step < quarter; ++step) {
    multiplyRowsByDots<4, 2>(product, isBackwards ? quarter - 1 - step : step, quarter);
  }
  for (int64_t row = 4 * quarter; row < product.c.rows; ++row) {
    multiplyRowsByDots<1, 4>(product, row, 0);
  }
}

template <typename T>
constexpr TileKernels<T> kTileKernels = {multiplyTiles<T>, multiplyRow<T>, multiplyByDots<T>,
                                         kPanelVectors* kLanesOf<T>};

}  // namespace
}  // namespace rlx::cpu::HWY_NAMESPACE::dense
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rlx::cpu {

template <typename T>
const TileKernels<T>& tileKernels(Isa isa) {
  return *RLX_FOR_ISA(isa, dense::kTileKernels<T>);
}

template const TileKernels<float>& tileKernels(Isa isa);
template const TileKernels<double>& tileKernels(Isa isa);

}  // namespace rlx::cpu
#endif
