#include "kernels/cpu/reduction/cumulative.h"

#include <array>
#include <cstring>

#include "kernels/cpu/dispatch.h"
#include "kernels/cpu/reduction/common.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/reduction/cumulative.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/reduction/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE {
namespace {

template <typename T>
T startOf(const Cumulative::Arguments& arguments) {
  T start;
  std::memcpy(&start, &arguments.identity, sizeof(T));
  return start;
}

/// Moves lanes up by kCount, and fills the lowest with the identity.
template <int kCount, typename Operation, typename T>
HWY_INLINE VectorOf<T> slideUp(VectorOf<T> value) {
  const TagOf<T> d;
  const auto slid = hn::SlideUpLanes(d, value, kCount);
  if constexpr (std::is_same_v<Operation, AddOperation>) return slid;
  return hn::IfThenElse(hn::FirstN(d, kCount), identityOf<Operation, T>(), slid);
}

/// The inclusive scan of one vector's lanes.
template <typename Operation, typename T, int kStep = 1>
HWY_INLINE VectorOf<T> scanLanes(VectorOf<T> value) {
  if constexpr (kStep >= kLanesOf<T>) {
    return value;
  } else {
    return scanLanes<Operation, T, 2 * kStep>(
        Operation::combine(value, slideUp<kStep, Operation, T>(value)));
  }
}

/// Goes on with a row, from its start or its end, in whole groups of kVectors, and updates `done`
/// and `total`. It stops before a sum that isn't finite, since neighbours may add up to more than
/// any running sum does.
template <typename Operation, bool kReverse, int kVectors, typename T>
HWY_INLINE void scanGroups(const T* x, T* y, int64_t length, bool exclusive, int64_t& done,
                           T& total) {
  constexpr int64_t kLanes = kLanesOf<T>;
  const TagOf<T> d;
  const auto indexOf = [&](int vector) {
    return kReverse ? length - done - (vector + 1) * kLanes : done + vector * kLanes;
  };
  auto carry = splat(total);
  for (; done + kVectors * kLanes <= length; done += kVectors * kLanes) {
    std::array<VectorOf<T>, kVectors> scans;
    auto all = hn::Zero(d);
#pragma GCC unroll 4
    for (int vector = 0; vector < kVectors; ++vector) {
      const auto value = loadLanes(x + indexOf(vector));
      scans[vector] = scanLanes<Operation, T>(kReverse ? hn::Reverse(d, value) : value);
      all = vector == 0 ? scans[0] : hn::Add(all, scans[vector]);
    }
    if (std::is_same_v<Operation, AddOperation> && !hn::AllFalse(d, hn::IsNaN(hn::Sub(all, all))))
      break;
#pragma GCC unroll 4
    for (int vector = 0; vector < kVectors; ++vector) {
      const auto scan = scans[vector];
      const auto result =
          Operation::combine(carry, exclusive ? slideUp<1, Operation, T>(scan) : scan);
      storeLanes(kReverse ? hn::Reverse(d, result) : result, y + indexOf(vector));
      carry = Operation::combine(carry, hn::BroadcastLane<kLanes - 1>(scan));
    }
  }
  total = hn::GetLane(carry);
}

/// Returns how many elements of the row it covered.
template <typename Operation, bool kReverse, typename T>
HWY_INLINE int64_t scanVectors(const T* x, T* y, int64_t length, bool exclusive, T& total) {
  int64_t done = 0;
  scanGroups<Operation, kReverse, 4>(x, y, length, exclusive, done, total);
  scanGroups<Operation, kReverse, 1>(x, y, length, exclusive, done, total);
  return done;
}

template <typename Operation, typename T>
HWY_INLINE T accumulate(T total, T value) {
  if constexpr (hwy::IsFloat<T>()) {
    return combineScalars<Operation>(total, value);
  } else if constexpr (std::is_same_v<Operation, MaxOperation>) {
    return std::max(total, value);
  } else {
    return std::is_same_v<Operation, AddOperation> ? total + value : total * value;
  }
}

template <typename Operation, typename T>
void cumulativeRows(const RowTile& tile, const void* untypedArguments) {
  // Products keep their order: a part of one may overflow where no running product does.
  constexpr bool kInVectors =
      std::is_same_v<T, float> && !std::is_same_v<Operation, MultiplyOperation>;
  const auto& arguments = *static_cast<const Cumulative::Arguments*>(untypedArguments);
  const bool exclusive = arguments.options.exclusive;
  const bool reverse = arguments.options.reverse;
  const int64_t length = tile.length;
  const int64_t step = reverse ? -1 : 1;
  const auto* x = static_cast<const T*>(tile.x);
  auto* y = static_cast<T*>(tile.y);
  for (int64_t row = 0; row < tile.rows; ++row, x += length, y += length) {
    T total = startOf<T>(arguments);
    int64_t left = length;
    if constexpr (kInVectors) {
      left -= reverse ? scanVectors<Operation, true>(x, y, length, exclusive, total)
                      : scanVectors<Operation, false>(x, y, length, exclusive, total);
    }
    for (int64_t index = reverse ? left - 1 : length - left; left > 0; --left, index += step) {
      const T next = accumulate<Operation>(total, x[index]);
      y[index] = exclusive ? total : next;
      total = next;
    }
  }
}

template <typename Operation, typename T>
void cumulativeColumns(const ColumnTile& tile, const void* untypedArguments) {
  const auto& arguments = *static_cast<const Cumulative::Arguments*>(untypedArguments);
  const bool exclusive = arguments.options.exclusive;
  const int64_t width = tile.width;
  const int64_t length = tile.length;
  const int64_t stride = tile.stride;
  const auto offsetOf = [&, reverse = arguments.options.reverse](int64_t row) {
    return (reverse ? length - 1 - row : row) * stride;
  };
  const auto* x = static_cast<const T*>(tile.x);
  auto* y = static_cast<T*>(tile.y);
  const auto addRow = [&](VectorOf<T> total, int64_t offset, auto count) HWY_ATTR {
    const auto next = Operation::combine(total, loadLanes(x + offset, count));
    storeLanes(exclusive ? total : next, y + offset, count);
    return next;
  };
  const auto start = splat(startOf<T>(arguments));
  if (width <= kLanesOf<T>) {
    auto total = start;
    for (int64_t row = 0; row < length; ++row) total = addRow(total, offsetOf(row), width);
    return;
  }
  HWY_ALIGN std::array<T, ColumnTile::kMostWidth> totals;
  for (int64_t index = 0; index < width; index += kLanesOf<T>) storeLanes(start, &totals[index]);
  for (int64_t row = 0; row < length; ++row) {
    const int64_t offset = offsetOf(row);
    const int64_t next = offsetOf(std::min(row + 1, length - 1));
    forEachVector<T>(width, [&](int64_t index, auto count) HWY_ATTR {
      __builtin_prefetch(x + next + index);
      __builtin_prefetch(y + next + index);
      storeLanes(addRow(loadLanes(&totals[index]), offset + index, count), &totals[index]);
    });
  }
}

}  // namespace

template <typename Operation, typename T>
LineKernels kernelsOf() {
  return {.rows = cumulativeRows<Operation, T>,
          .columns = cumulativeColumns<Operation, T>,
          .taskElements = kTaskElements / 2};
}

template <typename T>
LineKernels cumulativeKernels(Reduction reduction) {
  if (reduction == Reduction::Max) return kernelsOf<MaxOperation, T>();
  if (reduction == Reduction::Product) return kernelsOf<MultiplyOperation, T>();
  return kernelsOf<AddOperation, T>();
}

}  // namespace rlx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rlx::cpu {
namespace {

LineKernels chooseKernels(Isa isa, Reduction reduction, ElementType compute) {
  namespace baseline = HWY_STATIC_NAMESPACE;
  if (compute == ElementType::Float32) return RLX_FOR_ISA(isa, cumulativeKernels<float>)(reduction);
  if (compute == ElementType::Float64) return baseline::cumulativeKernels<double>(reduction);
  if (compute == ElementType::Int64 && reduction == Reduction::Max) {
    return baseline::kernelsOf<baseline::MaxOperation, int64_t>();
  }
  // Wrapping sums and products have the same bits, signed or not.
  return baseline::cumulativeKernels<uint64_t>(reduction);
}

}  // namespace

Cumulative::Cumulative(Isa isa, CumulativeOptions options, ElementType type, AxisShape shape)
    : lines_(chooseKernels(isa, options.reduction, computeTypeOf(type)), type, shape),
      arguments_{options} {
  writeIdentity(options.reduction, type, &arguments_.identity);
}

}  // namespace rlx::cpu
#endif
