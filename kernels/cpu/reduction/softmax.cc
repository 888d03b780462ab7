#include "kernels/cpu/reduction/softmax.h"

#include <array>
#include <cmath>
#include <limits>
#include <span>

#include "kernels/cpu/dispatch.h"
#include "kernels/cpu/reduction/common.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/reduction/softmax.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/elementwise/exponentials-inl.h"
#include "kernels/cpu/reduction/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE {
namespace {

template <typename Function>
HWY_INLINE VectorOf<double> mapLanes(VectorOf<double> value, const Function& function) {
  std::array<double, kLanesOf<double>> lanes;
  storeLanes(value, lanes.data());
  for (double& lane : lanes) lane = function(lane);
  return loadLanes(lanes.data());
}

/// Exponentials are taken this many vectors at a time, step by step. One vector's steps form a
/// chain of 40 cycles, which a CPU's scheduler is too small to overlap by itself.
constexpr size_t kWays = 4;

template <size_t kCount, typename Body>
HWY_INLINE void forEachWay(const Body& body) {
#pragma GCC unroll 4
  for (size_t way = 0; way < kCount; ++way) body(static_cast<int64_t>(way));
}

/// For arguments that are not positive.
template <typename T, size_t kCount>
HWY_INLINE void exponentiate(std::array<VectorOf<T>, kCount>& values) {
  if constexpr (std::is_same_v<T, float>) {
    math::exponentiateTogether(TagOf<float>(), values);
  } else {
    for (auto& value : values) value = mapLanes(value, [](double lane) { return std::exp(lane); });
  }
}

/// What turns shifted exponentials into a softmax, or shifted inputs into its logarithm. For that,
/// `sum` lacks the 1 of one maximum, beside which the other terms would lose their digits.
template <bool kLogarithm, typename T>
HWY_INLINE VectorOf<T> normalizerOf(VectorOf<T> sum) {
  if constexpr (!kLogarithm) {
    return hn::Div(splat<T>(1), sum);
  } else if constexpr (std::is_same_v<T, float>) {
    return math::log1p(TagOf<T>(), sum);
  } else {
    return mapLanes(sum, [](double lane) { return std::log1p(lane); });
  }
}

template <bool kLogarithm, typename V>
HWY_INLINE V normalize(V kept, V normalizer) {
  return kLogarithm ? hn::Sub(kept, normalizer) : hn::Mul(kept, normalizer);
}

/// Takes kCount vectors that lie `spacing` apart. Stores what the last pass needs of each, and
/// returns their shifted exponentials. For a logarithm, those of the maxima are 0.
template <bool kLogarithm, size_t kCount, typename T, typename Count, typename Greatest>
HWY_INLINE auto keepAndExponentiate(const T* x, T* kept, int64_t spacing, Count count,
                                    const Greatest& greatest) {
  std::array<VectorOf<T>, kCount> values;
  const auto keep = [&](int64_t way)
                        HWY_ATTR { storeLanes(values[way], kept + way * spacing, count); };
  forEachWay<kCount>([&](int64_t way) HWY_ATTR {
    values[way] = hn::Sub(loadLanes(x + way * spacing, count), greatest(way));
  });
  if constexpr (kLogarithm) {
    forEachWay<kCount>(keep);
    forEachWay<kCount>([&](int64_t way) HWY_ATTR {
      values[way] = hn::IfThenElse(hn::Eq(values[way], splat<T>(0)),
                                   splat(-std::numeric_limits<T>::infinity()), values[way]);
    });
  }
  exponentiate<T>(values);
  if constexpr (!kLogarithm) forEachWay<kCount>(keep);
  return values;
}

/// 1 for each of `count` shifted inputs that was a maximum, and 0 in all other lanes.
template <typename T, typename Count>
HWY_INLINE VectorOf<T> maximaAt(const T* shifted, Count count) {
  const auto isMaximum = hn::Eq(loadLanes(shifted, count), splat<T>(0));
  return zeroAfter(hn::IfThenElseZero(isMaximum, splat<T>(1)), count);
}

template <typename T>
HWY_INLINE T countMaxima(const T* shifted, int64_t length) {
  VectorOf<T> counts = splat<T>(0);
  forEachVector<T>(length, [&](int64_t index, auto count) HWY_ATTR {
    counts = hn::Add(counts, maximaAt(shifted + index, count));
  });
  return foldLanes<AddOperation>(counts);
}

/// The middle pass over kCount runs of `length` that follow each other. Each run's statistic goes
/// from its maximum to its sum. Memory is otherwise idle now, so it fetches what lies `ahead`.
template <bool kLogarithm, size_t kCount, typename T>
HWY_NOINLINE void exponentiateRuns(const T* x, T* y, int64_t length, int64_t ahead, T* statistics) {
  std::array<VectorOf<T>, kCount> greatest;
  std::array<VectorOf<T>, kCount> sums;
  forEachWay<kCount>([&](int64_t way) HWY_ATTR {
    greatest[way] = splat(statistics[way]);
    sums[way] = splat<T>(0);
  });
  forEachVector<T>(length, [&](int64_t index, auto count) HWY_ATTR {
    for (size_t line = 0; line < kCount * kLanesOf<T>; line += kCacheLineOf<T>) {
      __builtin_prefetch(x + ahead + index * kCount + line);
      __builtin_prefetch(y + ahead + index * kCount + line);
    }
    const auto powers = keepAndExponentiate<kLogarithm, kCount>(
        x + index, y + index, length, count, [&](int64_t way) HWY_ATTR { return greatest[way]; });
    forEachWay<kCount>([&](int64_t way) HWY_ATTR {
      sums[way] = hn::Add(sums[way], zeroAfter(powers[way], count));
    });
  });
  forEachWay<kCount>([&](int64_t way)
                         HWY_ATTR { statistics[way] = foldLanes<AddOperation>(sums[way]); });
}

/// The middle pass over one row, whose parts serve as the runs. Returns its sum.
template <bool kLogarithm, typename T>
HWY_INLINE T exponentiateRow(const T* x, T* y, int64_t length, int64_t ahead, T greatest) {
  constexpr int64_t kStep = kWays * kLanesOf<T>;
  double total = 0;
  int64_t done = 0;
  while (length - done >= kStep) {
    const int64_t span = std::min(kSpanOf<T>, (length - done) & -kStep);
    std::array<T, kWays> parts;
    parts.fill(greatest);
    exponentiateRuns<kLogarithm, kWays>(x + done, y + done, span / kWays, ahead, parts.data());
    total += (parts[0] + parts[1]) + (parts[2] + parts[3]);
    done += span;
  }
  if (done == length) return static_cast<T>(total);
  T rest = greatest;
  exponentiateRuns<kLogarithm, 1>(x + done, y + done, length - done, ahead, &rest);
  return static_cast<T>(total + rest);
}

template <bool kLogarithm, typename T>
HWY_INLINE void normalizeRow(T* y, int64_t length, T normalizer) {
  const auto normalizers = splat(normalizer);
  forEachVector<T>(length, [&](int64_t index, auto count) HWY_ATTR {
    storeLanes(normalize<kLogarithm>(loadLanes(y + index, count), normalizers), y + index, count);
  });
}

/// Each pass covers several short rows, so that their long chains of dependent steps overlap.
template <bool kLogarithm, typename T>
void softmaxRows(const RowTile& tile, const void* /*options*/) {
  const int64_t length = tile.length;
  const bool isShort = length <= 2 * kSerialTerms * kLanesOf<T>;
  const int64_t batch = !isShort ? 1 : length <= 64 ? kMostLanes : kWays;
  std::array<T, kMostLanes> statistics{};
  for (int64_t first = 0; first < tile.rows; first += batch) {
    const int64_t rows = std::min(batch, tile.rows - first);
    const T* x = static_cast<const T*>(tile.x) + first * length;
    T* y = static_cast<T*>(tile.y) + first * length;
    const int64_t ahead = first + 2 * batch <= tile.rows ? batch * length : 0;
    for (int64_t row = 0; row < rows; ++row) {
      statistics[row] = foldElements<QuickMaxOperation>(x + row * length, length);
    }
    // How a row is summed must not depend on where a task's rows end.
    for (int64_t row = 0; row < rows;) {
      const int64_t start = row * length;
      if (!isShort) {
        statistics[row] =
            exponentiateRow<kLogarithm>(x + start, y + start, length, ahead, statistics[row]);
        ++row;
      } else if (row + kWays <= rows) {
        exponentiateRuns<kLogarithm, kWays>(x + start, y + start, length, ahead, &statistics[row]);
        row += kWays;
      } else {
        exponentiateRuns<kLogarithm, 1>(x + start, y + start, length, ahead, &statistics[row]);
        ++row;
      }
    }
    for (int64_t row = 0; kLogarithm && row < rows; ++row) {
      statistics[row] += countMaxima(y + row * length, length) - 1;
    }
    for (int64_t row = 0; row < rows; row += kLanesOf<T>) {
      storeLanes(normalizerOf<kLogarithm, T>(loadLanes(&statistics[row])), &statistics[row]);
    }
    for (int64_t row = 0; row < rows; ++row) {
      normalizeRow<kLogarithm>(y + row * length, length, statistics[row]);
    }
  }
}

/// A column tile in which several narrow rows are taken as one wide row, to fill the vectors.
struct FoldedTile {
  explicit FoldedTile(const ColumnTile& tile) {
    constexpr int64_t kNarrow = 32;
    const bool folds = tile.stride == tile.width && tile.width < kNarrow && tile.length >= 64;
    const int64_t fold = folds ? 32 : 1;
    rows = divideRoundingUp(tile.length, fold);
    width = tile.width * fold;
    lastWidth = tile.width * (tile.length - (rows - 1) * fold);
    stride = tile.stride * fold;
    workStride = tile.workStride * fold;
  }
  int64_t widthOf(int64_t row) const { return row + 1 < rows ? width : lastWidth; }

  int64_t rows;
  int64_t width;
  int64_t lastWidth;
  int64_t stride;
  int64_t workStride;
};

/// Combines the statistics that belong to one line, which lie `lines` apart, into all of them.
template <typename Operation, typename T>
HWY_INLINE void shareAmongFolds(T* statistics, int64_t width, int64_t lines) {
  for (int64_t index = width - 1; index >= lines; --index) {
    statistics[index - lines] =
        combineScalars<Operation>(statistics[index - lines], statistics[index]);
  }
  for (int64_t index = lines; index < width; ++index) statistics[index] = statistics[index - lines];
}

/// The middle pass over one row of a column tile. It fetches `upcoming` meanwhile.
template <bool kLogarithm, typename T>
HWY_INLINE void exponentiateAcross(const T* x, T* kept, int64_t width, const T* greatest, T* sums,
                                   std::array<const T*, 2> upcoming) {
  constexpr int64_t kLanes = kLanesOf<T>;
  const auto step = [&]<size_t kCount>(int64_t index, auto count) HWY_ATTR {
    for (size_t line = 0; line < kCount * kLanesOf<T>; line += kCacheLineOf<T>) {
      __builtin_prefetch(upcoming[0] + index + line, 0, 2);
      __builtin_prefetch(upcoming[1] + index + line, 0, 2);
    }
    const auto powers = keepAndExponentiate<kLogarithm, kCount>(
        x + index, kept + index, kLanes, count,
        [&](int64_t way) HWY_ATTR { return loadLanes(greatest + index + way * kLanes); });
    forEachWay<kCount>([&](int64_t way) HWY_ATTR {
      T* sum = sums + index + way * kLanes;
      storeLanes(hn::Add(loadLanes(sum), zeroAfter(powers[way], count)), sum);
    });
  };
  int64_t index = 0;
  for (; index + kWays * kLanes <= width; index += kWays * kLanes) {
    step.template operator()<kWays>(index, AllLanes{});
  }
  for (; index < width; index += kLanes) {
    step.template operator()<1>(index, std::min(kLanes, width - index));
  }
}

template <bool kLogarithm, typename T>
void softmaxColumns(const ColumnTile& tile, const void* /*options*/) {
  /// Rows whose sum is kept apart from the total, which bounds the error on a long axis.
  constexpr int64_t kGroupRows = 256;
  const FoldedTile folded(tile);
  const auto* x = static_cast<const T*>(tile.x);
  auto* y = static_cast<T*>(tile.y);
  auto* work = static_cast<T*>(tile.work);
  const int64_t ahead = tile.ahead;
  HWY_ALIGN std::array<T, ColumnTile::kMostWidth> greatest;
  HWY_ALIGN std::array<T, ColumnTile::kMostWidth> groupSums;
  HWY_ALIGN std::array<T, ColumnTile::kMostWidth> sums;
  for (int64_t index = 0; index < folded.width; index += kLanesOf<T>) {
    storeLanes(identityOf<MaxOperation, T>(), &greatest[index]);
    storeLanes(splat<T>(0), &groupSums[index]);
    storeLanes(splat<T>(0), &sums[index]);
  }
  for (int64_t row = 0; row < folded.rows; ++row) {
    const T* source = x + row * folded.stride;
    const T* next = x + std::min(row + 1, folded.rows - 1) * folded.stride;
    forEachVector<T>(folded.widthOf(row), [&](int64_t index, auto count) HWY_ATTR {
      __builtin_prefetch(next + index);
      const auto held = loadLanes(&greatest[index]);
      const auto value = fillAfter(loadLanes(source + index, count), count, held);
      storeLanes(hn::Max(held, value), &greatest[index]);
    });
  }
  shareAmongFolds<QuickMaxOperation>(greatest.data(), folded.width, tile.width);
  for (int64_t row = 0; row < folded.rows; ++row) {
    const T* source = x + row * folded.stride;
    const T* next = x + std::min(row + 1, folded.rows - 1) * folded.stride;
    exponentiateAcross<kLogarithm>(source, work + row * folded.workStride, folded.widthOf(row),
                                   greatest.data(), groupSums.data(),
                                   {ahead != 0 ? source + ahead : next, y + (next - x)});
    if ((row + 1) % kGroupRows != 0 && row + 1 < folded.rows) continue;
    for (int64_t index = 0; index < folded.width; index += kLanesOf<T>) {
      storeLanes(hn::Add(loadLanes(&sums[index]), loadLanes(&groupSums[index])), &sums[index]);
      storeLanes(splat<T>(0), &groupSums[index]);
    }
  }
  shareAmongFolds<AddOperation>(sums.data(), folded.width, tile.width);
  if constexpr (kLogarithm) {
    auto& maxima = groupSums;  // They are all 0 again.
    for (int64_t row = 0; row < folded.rows; ++row) {
      forEachVector<T>(folded.widthOf(row), [&](int64_t index, auto count) HWY_ATTR {
        const auto found = maximaAt(work + row * folded.workStride + index, count);
        storeLanes(hn::Add(loadLanes(&maxima[index]), found), &maxima[index]);
      });
    }
    shareAmongFolds<AddOperation>(maxima.data(), folded.width, tile.width);
    for (int64_t index = 0; index < folded.width; ++index) sums[index] += maxima[index] - 1;
  }
  for (int64_t index = 0; index < folded.width; index += kLanesOf<T>) {
    storeLanes(normalizerOf<kLogarithm, T>(loadLanes(&sums[index])), &sums[index]);
  }
  for (int64_t row = 0; row < folded.rows; ++row) {
    const T* kept = work + row * folded.workStride;
    T* target = y + row * folded.stride;
    const T* next = y + std::min(row + 1, folded.rows - 1) * folded.stride;
    forEachVector<T>(folded.widthOf(row), [&](int64_t index, auto count) HWY_ATTR {
      __builtin_prefetch(next + index);
      storeLanes(normalize<kLogarithm>(loadLanes(kept + index, count), loadLanes(&sums[index])),
                 target + index, count);
    });
  }
}

}  // namespace

template <typename T>
LineKernels softmaxKernels(bool logarithm) {
  return {.rows = logarithm ? softmaxRows<true, T> : softmaxRows<false, T>,
          .columns = logarithm ? softmaxColumns<true, T> : softmaxColumns<false, T>,
          .taskElements = kTaskElements / 4,
          .usesWork = true};
}

Softmax::Part startPart(bool logarithm, const float* x, float* y, int64_t length) {
  // Kept finite, so that a part that is wholly masked has the sum 0.
  const float greatest =
      std::max(foldElements<QuickMaxOperation>(x, length), std::numeric_limits<float>::lowest());
  if (!logarithm) return {greatest, exponentiateRow<false>(x, y, length, 0, greatest)};
  const double others = exponentiateRow<true>(x, y, length, 0, greatest);
  return {greatest, others + countMaxima(y, length)};
}

void finishPart(bool logarithm, float* y, int64_t length, float normalizer) {
  logarithm ? normalizeRow<true>(y, length, normalizer)
            : normalizeRow<false>(y, length, normalizer);
}

}  // namespace rlx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rlx::cpu {

constexpr int64_t kPartLength = kTaskElements / 4;

Softmax::Softmax(Isa isa, bool logarithm, ElementType type, AxisShape shape)
    : lines_(type == ElementType::Float64 ? HWY_STATIC_NAMESPACE::softmaxKernels<double>(logarithm)
                                          : RLX_FOR_ISA(isa, softmaxKernels<float>)(logarithm),
             type, shape),
      shape_(shape),
      logarithm_(logarithm) {
  constexpr int64_t kFewRows = 8;
  const bool isLong = shape.inner == 1 && shape.axis > 3 * kPartLength;
  if (type == ElementType::Float32 && isLong && shape.outer < kFewRows) {
    parts_ = divideRoundingUp(shape.axis, kPartLength);
  }
}

int64_t Softmax::scratchBytes(int workers) const {
  return parts_ > 1 ? alignedBytes(parts_, sizeof(Part)) : lines_.scratchBytes(workers);
}

void Softmax::runInParts(const Context& context, const float* x, float* y) const {
  const std::span parts(reinterpret_cast<Part*>(context.scratch), parts_);
  const auto lengthOf = [&](int64_t part) {
    return std::min(kPartLength, shape_.axis - part * kPartLength);
  };
  for (int64_t row = 0; row < shape_.outer; ++row, x += shape_.axis, y += shape_.axis) {
    parallelFor(context, parts_, [&](int64_t part, int /*worker*/) {
      const int64_t start = part * kPartLength;
      parts[part] =
          RLX_FOR_ISA(context.isa, startPart)(logarithm_, x + start, y + start, lengthOf(part));
    });
    const double greatest = std::ranges::max(parts, {}, &Part::greatest).greatest;
    double sum = 0;
    for (const Part& part : parts) sum += part.sum * std::exp(part.greatest - greatest);
    parallelFor(context, parts_, [&](int64_t part, int /*worker*/) {
      const double shift = parts[part].greatest - greatest;
      const double normalizer = logarithm_ ? std::log(sum) - shift : std::exp(shift) / sum;
      const auto finish = RLX_FOR_ISA(context.isa, finishPart);
      finish(logarithm_, y + part * kPartLength, lengthOf(part), static_cast<float>(normalizer));
    });
  }
}

}  // namespace rlx::cpu
#endif
