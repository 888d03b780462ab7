#include "kernels/cpu/reduction/norm.h"

#include <array>
#include <cmath>

#include "kernels/cpu/dispatch.h"
#include "kernels/cpu/elementwise/convert.h"
#include "kernels/cpu/reduction/common.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/reduction/norm.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/reduction/fold-inl.h"

#ifndef RLX_NORM_ARGUMENTS
#define RLX_NORM_ARGUMENTS
namespace rlx::cpu {
struct NormArguments {
  NormOptions options;
  const void* scale;  ///< Of the compute type, as is `bias`.
  const void* bias;
};
}  // namespace rlx::cpu
#endif

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE {
namespace {

/// A row is normalized as (x - center) * factor + offset.
template <typename T>
struct RowStatistics {
  T center = 0;
  T factor = 0;
  T offset = 0;
};

/// Of a row's deviations from some centre.
struct Moments {
  double mean = 0;
  double meanSquare = 0;

  double variance() const { return meanSquare - mean * mean; }
};

template <bool kShifted, typename T>
HWY_INLINE Moments momentsOf(const T* x, int64_t length, double inverseLength, T center) {
  constexpr int64_t kLanes = kLanesOf<T>;
  const auto centers = splat(center);
  Moments total;
  for (int64_t begin = 0; begin < length; begin += kSpanOf<T>) {
    const int64_t end = std::min(length, begin + kSpanOf<T>);
    const auto zero = splat<T>(0);
    std::array sums{zero, zero, zero, zero};
    std::array squares = sums;
    const auto take = [&](size_t way, int64_t index, auto count) HWY_ATTR {
      auto deviation = loadLanes(x + index, count);
      if constexpr (kShifted) deviation = zeroAfter(hn::Sub(deviation, centers), count);
      sums[way] = hn::Add(sums[way], deviation);
      squares[way] = hn::MulAdd(deviation, deviation, squares[way]);
    };
    int64_t index = begin;
    for (; index + 4 * kLanes <= end; index += 4 * kLanes) {
#pragma GCC unroll 4
      for (int way = 0; way < 4; ++way) take(way, index + way * kLanes, AllLanes{});
    }
    for (; index + kLanes <= end; index += kLanes) take(0, index, AllLanes{});
    if (index < end) take(1, index, end - index);
    const auto fold = [](const auto& parts) HWY_ATTR {
      return foldLanes<AddOperation>(
          hn::Add(hn::Add(parts[0], parts[1]), hn::Add(parts[2], parts[3])));
    };
    total.mean += fold(sums);
    total.meanSquare += fold(squares);
  }
  return {total.mean * inverseLength, total.meanSquare * inverseLength};
}

template <typename T>
HWY_INLINE RowStatistics<T> statisticsOf(const T* x, int64_t length, double inverseLength,
                                         NormOptions options) {
  RowStatistics<T> statistics;
  Moments moments = momentsOf<false, T>(x, length, inverseLength, 0);
  if (!options.subtractsMean) {
    moments.mean = 0;
  } else if (moments.mean * moments.mean > moments.variance() || std::isinf(moments.meanSquare)) {
    // Cancellation has cost the variance more than one bit, so it is taken again about the mean.
    statistics.center = static_cast<T>(moments.mean);
    moments = momentsOf<true>(x, length, inverseLength, statistics.center);
  }
  statistics.factor =
      1 / std::sqrt(static_cast<T>(std::max(moments.variance(), 0.0) + options.epsilon));
  statistics.offset = static_cast<T>(-moments.mean) * statistics.factor;
  return statistics;
}

template <bool kScaled, bool kBiased, typename T>
HWY_INLINE void applyToRow(const T* x, T* y, int64_t length, RowStatistics<T> statistics,
                           const T* scale, const T* bias) {
  const auto center = splat(statistics.center);
  const auto factor = splat(statistics.factor);
  const auto offset = splat(statistics.offset);
  forEachVector<T>(length, [&](int64_t index, auto count) HWY_ATTR {
    auto value = hn::MulAdd(hn::Sub(loadLanes(x + index, count), center), factor, offset);
    if constexpr (kScaled && kBiased) {
      value = hn::MulAdd(value, loadLanes(scale + index, count), loadLanes(bias + index, count));
    } else if constexpr (kScaled) {
      value = hn::Mul(value, loadLanes(scale + index, count));
    } else if constexpr (kBiased) {
      value = hn::Add(value, loadLanes(bias + index, count));
    }
    storeLanes(value, y + index, count);
  });
}

}  // namespace

/// Each pass covers several rows, so that their long chains of dependent steps overlap.
template <typename T>
void normRows(const RowTile& tile, const void* untypedArguments) {
  constexpr int64_t kBatchElements = 2048;
  constexpr int64_t kMostRows = 16;
  const auto& arguments = *static_cast<const NormArguments*>(untypedArguments);
  const auto* scale = static_cast<const T*>(arguments.scale);
  const auto* bias = static_cast<const T*>(arguments.bias);
  const int64_t length = tile.length;
  const double inverseLength = 1.0 / static_cast<double>(length);
  const int64_t batch = std::clamp<int64_t>(kBatchElements / length, 1, kMostRows);
  std::array<RowStatistics<T>, kMostRows> statistics;
  for (int64_t first = 0; first < tile.rows; first += batch) {
    const int64_t rows = std::min(batch, tile.rows - first);
    const T* x = static_cast<const T*>(tile.x) + first * length;
    T* y = static_cast<T*>(tile.y) + first * length;
    for (int64_t row = 0; row < rows; ++row) {
      statistics[row] = statisticsOf(x + row * length, length, inverseLength, arguments.options);
    }
    for (int64_t row = 0; row < rows; ++row, x += length, y += length) {
      if (scale != nullptr && bias != nullptr) {
        applyToRow<true, true>(x, y, length, statistics[row], scale, bias);
      } else if (scale != nullptr) {
        applyToRow<true, false>(x, y, length, statistics[row], scale, bias);
      } else if (bias != nullptr) {
        applyToRow<false, true>(x, y, length, statistics[row], scale, bias);
      } else {
        applyToRow<false, false>(x, y, length, statistics[row], scale, bias);
      }
    }
  }
}

}  // namespace rlx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rlx::cpu {

Norm::Norm(Isa isa, NormOptions options, ElementType type, int64_t rows, int64_t length)
    : lines_({.rows = type == ElementType::Float64 ? HWY_STATIC_NAMESPACE::normRows<double>
                                                   : RLX_FOR_ISA(isa, normRows<float>),
              .taskElements = kTaskElements / 4},
             type, {.outer = rows, .axis = length}),
      options_(options),
      type_(type),
      length_(length),
      widenedRowBytes_(type == computeTypeOf(type) ? 0 : alignedBytes(length, sizeof(float))) {}

int64_t Norm::scratchBytes(int workers) const {
  return 2 * widenedRowBytes_ + lines_.scratchBytes(workers);
}

void Norm::run(const Context& context, const void* x, const void* scale, const void* bias,
               void* y) const {
  NormArguments arguments{options_, scale, bias};
  Context rest = context;
  for (const void** row : {&arguments.scale, &arguments.bias}) {
    if (widenedRowBytes_ == 0 || *row == nullptr) continue;
    convert(context.isa, type_, *row, ElementType::Float32, rest.scratch, length_);
    *row = rest.scratch;
    rest.scratch += widenedRowBytes_;
  }
  lines_.run(rest, x, y, &arguments);
}

}  // namespace rlx::cpu
#endif
