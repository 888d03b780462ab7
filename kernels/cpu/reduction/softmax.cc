#include "kernels/cpu/reduction/softmax.h"

#include <array>
#include <cmath>

#include "kernels/cpu/dispatch.h"
#include "kernels/cpu/reduction/common.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/reduction/softmax.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/elementwise/vector_math-inl.h"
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

template <typename T>
HWY_INLINE VectorOf<T> exponential(VectorOf<T> value) {
  if constexpr (std::is_same_v<T, float>) {
    return math::expOfNonPositive(TagOf<T>(), value);
  } else {
    return mapLanes(value, [](double lane) { return std::exp(lane); });
  }
}

/// What turns shifted exponentials into a softmax, or shifted inputs into its logarithm.
template <bool kLogarithm, typename T>
HWY_INLINE VectorOf<T> normalizerOf(VectorOf<T> sum) {
  if constexpr (!kLogarithm) {
    return hn::Div(splat<T>(1), sum);
  } else if constexpr (std::is_same_v<T, float>) {
    return math::log(TagOf<T>(), sum);
  } else {
    return mapLanes(sum, [](double lane) { return std::log(lane); });
  }
}

template <bool kLogarithm, typename V>
HWY_INLINE V normalize(V kept, V normalizer) {
  return kLogarithm ? hn::Sub(kept, normalizer) : hn::Mul(kept, normalizer);
}

/// Stores what the last pass needs of `x` at `target`, and returns its shifted exponential.
template <bool kLogarithm, typename T, typename Count>
HWY_INLINE VectorOf<T> keepAndExponentiate(VectorOf<T> x, VectorOf<T> greatest, T* target,
                                           Count count) {
  const auto shifted = hn::Sub(x, greatest);
  const auto power = exponential<T>(shifted);
  storeLanes(kLogarithm ? shifted : power, target, count);
  return power;
}

/// Each pass covers several short rows, so that their long chains of dependent steps overlap.
template <bool kLogarithm, typename T>
void softmaxRows(const RowTile& tile, const void* /*options*/) {
  constexpr int64_t kBatchElements = 1024;
  const int64_t length = tile.length;
  const int64_t batch = std::clamp<int64_t>(kBatchElements / length, 1, kMostLanes);
  std::array<T, kMostLanes> statistics{};
  for (int64_t first = 0; first < tile.rows; first += batch) {
    const int64_t rows = std::min(batch, tile.rows - first);
    const T* x = static_cast<const T*>(tile.x) + first * length;
    T* y = static_cast<T*>(tile.y) + first * length;
    // The exponentials leave memory idle, so they fetch the next batch.
    const int64_t ahead = first + 2 * batch <= tile.rows ? batch * length : 0;
    for (int64_t row = 0; row < rows; ++row) {
      statistics[row] = foldElements<QuickMaxOperation>(x + row * length, length);
    }
    for (int64_t row = 0; row < rows; ++row) {
      const auto greatest = splat(statistics[row]);
      const T* source = x + row * length;
      T* target = y + row * length;
      statistics[row] = static_cast<T>(sumRow<T>(length, [&](int64_t index, auto count) HWY_ATTR {
        __builtin_prefetch(source + index + ahead);
        __builtin_prefetch(target + index + ahead);
        return keepAndExponentiate<kLogarithm>(loadLanes(source + index, count), greatest,
                                               target + index, count);
      }));
    }
    for (int64_t row = 0; row < rows; row += kLanesOf<T>) {
      storeLanes(normalizerOf<kLogarithm, T>(loadLanes(&statistics[row])), &statistics[row]);
    }
    for (int64_t row = 0; row < rows; ++row) {
      const auto normalizer = splat(statistics[row]);
      T* target = y + row * length;
      forEachVector<T>(length, [&](int64_t index, auto count) HWY_ATTR {
        const auto kept = loadLanes(target + index, count);
        storeLanes(normalize<kLogarithm>(kept, normalizer), target + index, count);
      });
    }
  }
}

template <bool kLogarithm, typename T>
void softmaxColumns(const ColumnTile& tile, const void* /*options*/) {
  /// Rows whose sum is kept apart from the total, which bounds the error on a long axis.
  constexpr int64_t kGroupRows = 256;
  const int64_t width = tile.width;
  const int64_t length = tile.length;
  const int64_t stride = tile.stride;
  const int64_t workStride = tile.workStride;
  const auto* x = static_cast<const T*>(tile.x);
  auto* y = static_cast<T*>(tile.y);
  auto* work = static_cast<T*>(tile.work);
  HWY_ALIGN std::array<T, ColumnTile::kMostWidth> greatest;
  HWY_ALIGN std::array<T, ColumnTile::kMostWidth> groupSums;
  HWY_ALIGN std::array<T, ColumnTile::kMostWidth> sums;
  for (int64_t index = 0; index < width; index += kLanesOf<T>) {
    storeLanes(identityOf<MaxOperation, T>(), &greatest[index]);
    storeLanes(splat<T>(0), &groupSums[index]);
    storeLanes(splat<T>(0), &sums[index]);
  }
  for (int64_t row = 0; row < length; ++row) {
    const T* source = x + row * stride;
    const T* next = x + std::min(row + 1, length - 1) * stride;
    forEachVector<T>(width, [&](int64_t index, auto count) HWY_ATTR {
      __builtin_prefetch(next + index);
      const auto value = loadLanes(source + index, count);
      storeLanes(hn::Max(loadLanes(&greatest[index]), value), &greatest[index]);
    });
  }
  for (int64_t row = 0; row < length; ++row) {
    const T* source = x + row * stride;
    const T* target = y + row * stride;
    T* kept = work + row * workStride;
    forEachVector<T>(width, [&](int64_t index, auto count) HWY_ATTR {
      __builtin_prefetch(target + index);
      const auto power = keepAndExponentiate<kLogarithm>(
          loadLanes(source + index, count), loadLanes(&greatest[index]), kept + index, count);
      storeLanes(hn::Add(loadLanes(&groupSums[index]), power), &groupSums[index]);
    });
    if ((row + 1) % kGroupRows != 0) continue;
    for (int64_t index = 0; index < width; index += kLanesOf<T>) {
      storeLanes(hn::Add(loadLanes(&sums[index]), loadLanes(&groupSums[index])), &sums[index]);
      storeLanes(splat<T>(0), &groupSums[index]);
    }
  }
  for (int64_t index = 0; index < width; index += kLanesOf<T>) {
    const auto sum = hn::Add(loadLanes(&sums[index]), loadLanes(&groupSums[index]));
    storeLanes(normalizerOf<kLogarithm, T>(sum), &sums[index]);
  }
  for (int64_t row = 0; row < length; ++row) {
    const T* kept = work + row * workStride;
    T* target = y + row * stride;
    forEachVector<T>(width, [&](int64_t index, auto count) HWY_ATTR {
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

}  // namespace rlx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rlx::cpu {

Softmax::Softmax(Isa isa, bool logarithm, ElementType type, AxisShape shape)
    : lines_(type == ElementType::Float64 ? HWY_STATIC_NAMESPACE::softmaxKernels<double>(logarithm)
                                          : RLX_FOR_ISA(isa, softmaxKernels<float>)(logarithm),
             type, shape) {}

}  // namespace rlx::cpu
#endif
