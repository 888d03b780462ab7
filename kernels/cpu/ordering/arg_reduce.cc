#include "kernels/cpu/ordering/arg_reduce.h"

#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "kernels/cpu/dispatch.h"
#include "kernels/cpu/ordering/keys.h"
#include "kernels/cpu/reduction/common.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/ordering/arg_reduce.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/reduction/fold-inl.h"

#ifndef RLX_ARG_REDUCE_BLOCK
#define RLX_ARG_REDUCE_BLOCK
namespace rlx::cpu {
/// Element [o, a, i] lies at (o * length + a) * stride + i, and its result at o * stride + i.
struct ArgBlock {
  static constexpr int64_t kMostWidth = 1024;

  int64_t outer;
  int64_t length;
  int64_t width;
  int64_t stride;
};
}  // namespace rlx::cpu
#endif

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE {
namespace {

using Floats = VectorOf<float>;

/// Lanes in which a later `value` takes the place of `best`, when the greatest is sought.
template <bool kLast, typename V>
HWY_INLINE auto displaces(V value, V best) {
  if constexpr (kLast) return hn::Or(hn::Ge(value, best), hn::IsNaN(value));
  return hn::AndNot(hn::Le(value, best), hn::Eq(best, best));
}

/// The first or last position of `value`, which is there. Any NaN stands for any other.
template <bool kLast>
HWY_INLINE int64_t locate(const float* x, int64_t length, float value) {
  constexpr int64_t kStep = 64;
  const TagOf<float> d;
  for (int64_t start = kLast ? (length - 1) & -kStep : 0;; start += kLast ? -kStep : kStep) {
    const int64_t present = std::min(kStep, length - start);
    uint64_t matches = 0;
    forEachVector<float>(present, [&](int64_t index, auto count) HWY_ATTR {
      const auto lanes = loadLanes(x + start + index, count);
      matches |= hn::BitsFromMask(d, hn::Or(hn::Eq(lanes, splat(value)), hn::IsNaN(lanes)))
                 << index;
    });
    matches &= ~uint64_t{0} >> (kStep - present);
    if (matches != 0) {
      return start + (kLast ? std::bit_width(matches) - 1 : std::countr_zero(matches));
    }
  }
}

/// Finds the best span by its extreme alone, at the speed of a reduction, and then searches it.
template <bool kLast>
HWY_INLINE int64_t argOfRow(const float* x, int64_t length, bool greatest) {
  constexpr int64_t kSpan = 1024;
  const hn::CappedTag<float, 1> one;
  float best = 0;
  int64_t bestStart = 0;
  for (int64_t start = 0; start < length; start += kSpan) {
    const int64_t count = std::min(kSpan, length - start);
    const float value = greatest ? foldElements<MaxOperation>(x + start, count)
                                 : -foldElements<MinOperation>(x + start, count);
    if (start == 0 || hn::AllTrue(one, displaces<kLast>(hn::Set(one, value), hn::Set(one, best)))) {
      best = value;
      bestStart = start;
    }
  }
  return bestStart +
         locate<kLast>(x + bestStart, std::min(kSpan, length - bestStart), greatest ? best : -best);
}

template <bool kLast>
HWY_INLINE void argOfColumns(const float* x, int64_t* y, ArgBlock block, bool greatest) {
  constexpr int64_t kGroupRows = 8;
  const TagOf<int32_t> integers;
  const Floats sign = splat(greatest ? 0.0F : -0.0F);
  HWY_ALIGN std::array<float, ArgBlock::kMostWidth> bests;
  HWY_ALIGN std::array<int32_t, ArgBlock::kMostWidth> bestRows;
  for (int64_t first = 0; first < block.length; first += kGroupRows) {
    const int64_t end = std::min(block.length, first + kGroupRows);
    forEachVector<float>(block.width, [&](int64_t index, auto count) HWY_ATTR {
      auto best = first > 0 ? loadLanes(&bests[index]) : identityOf<MaxOperation, float>();
      auto bestRow = first > 0 ? loadLanes(&bestRows[index]) : hn::Zero(integers);
      for (int64_t row = first; row < end; ++row) {
        const auto value = hn::Xor(loadLanes(x + row * block.stride + index, count), sign);
        const auto wins = displaces<kLast>(value, best);
        best = hn::IfThenElse(wins, value, best);
        bestRow = hn::IfThenElse(hn::RebindMask(integers, wins), splat(static_cast<int32_t>(row)),
                                 bestRow);
      }
      storeLanes(best, &bests[index]);
      storeLanes(bestRow, &bestRows[index]);
    });
  }
  std::copy_n(bestRows.begin(), block.width, y);
}

template <bool kLast>
void argOfSlabs(const float* x, int64_t* y, ArgBlock block, bool greatest) {
  for (int64_t slab = 0; slab < block.outer; ++slab) {
    const float* source = x + slab * block.length * block.stride;
    if (block.stride == 1) {
      y[slab] = argOfRow<kLast>(source, block.length, greatest);
    } else {
      argOfColumns<kLast>(source, y + slab * block.stride, block, greatest);
    }
  }
}

}  // namespace

void argOfFloats(const float* x, int64_t* y, ArgBlock block, ArgReduceOptions options) {
  (options.lastIndex ? argOfSlabs<true> : argOfSlabs<false>)(x, y, block, options.greatest);
}

}  // namespace rlx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rlx::cpu {
namespace {

template <typename Bits>
void argOfKeys(const Bits* x, int64_t* y, ArgBlock block, ArgReduceOptions options,
               ElementType type) {
  const KeyEncoder encode(type, !options.greatest);
  // A descending NaN has the key 0, which no other float has: one less wraps it to the top.
  const Bits shift = isFloat(type) && !options.greatest ? 1 : 0;
  for (int64_t slab = 0; slab < block.outer; ++slab) {
    for (int64_t column = 0; column < block.width; ++column) {
      const Bits* line = x + slab * block.length * block.stride + column;
      Bits best = 0;
      int64_t bestRow = 0;
      for (int64_t row = 0; row < block.length; ++row) {
        const auto key = static_cast<Bits>(encode(line[row * block.stride]) - shift);
        if (key > best || (options.lastIndex && key == best)) bestRow = row;
        best = std::max(best, key);
      }
      y[slab * block.stride + column] = bestRow;
    }
  }
}

}  // namespace

void argReduce(const Context& context, ArgReduceOptions options, ElementType type, AxisShape shape,
               const void* x, int64_t* y) {
  if (shape.outer == 0 || shape.inner == 0) return;
  const bool inVectors =
      type == ElementType::Float32 && shape.axis <= std::numeric_limits<int32_t>::max();
  const int64_t width = evenPart(shape.inner, ArgBlock::kMostWidth, kMostLanes);
  const int64_t strips = divideRoundingUp(shape.inner, width);
  const int64_t slabs =
      evenPart(shape.outer, kTaskElements / (std::max(shape.axis, kMostLanes) * width));
  const bool isSmall = shape.outer * shape.axis * shape.inner <= kTaskElements / 4;
  const int64_t tasks = divideRoundingUp(shape.outer, slabs) * strips;
  parallelFor(isSmall ? Context{} : context, tasks, [&](int64_t task, int /*worker*/) {
    const int64_t slab = task / strips * slabs;
    const int64_t column = task % strips * width;
    const ArgBlock block{.outer = std::min(slabs, shape.outer - slab),
                         .length = shape.axis,
                         .width = std::min(width, shape.inner - column),
                         .stride = shape.inner};
    const int64_t start = slab * shape.axis * shape.inner + column;
    int64_t* target = y + slab * shape.inner + column;
    if (inVectors) {
      RLX_FOR_ISA(context.isa, argOfFloats)
      (static_cast<const float*>(x) + start, target, block, options);
      return;
    }
    withBitsOfSize(elementSize(type), [&]<typename Bits>(Bits /*type*/) {
      argOfKeys(static_cast<const Bits*>(x) + start, target, block, options, type);
    });
  });
}

}  // namespace rlx::cpu
#endif
