#include "kernels/cpu/ordering/arg_reduce.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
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

/// The greatest values so far of a vector of lines, and where they were found.
struct Leaders {
  Floats values;
  VectorOf<int32_t> positions;
};

HWY_INLINE Leaders noLeaders() {
  return {identityOf<MaxOperation, float>(), splat<int32_t>(0)};
}

template <bool kLast>
HWY_INLINE void challenge(Leaders& leaders, Floats values, int64_t position) {
  const auto wins = displaces<kLast>(values, leaders.values);
  leaders.values = hn::IfThenElse(wins, values, leaders.values);
  leaders.positions = hn::IfThenElse(hn::RebindMask(TagOf<int32_t>(), wins),
                                     splat(static_cast<int32_t>(position)), leaders.positions);
}

template <bool kLast>
HWY_INLINE void argOfColumns(const float* x, int64_t* y, ArgBlock block, Floats sign) {
  const int64_t groupRows = rowsPerGroup(block.stride);
  HWY_ALIGN std::array<float, ArgBlock::kMostWidth> values;
  HWY_ALIGN std::array<int32_t, ArgBlock::kMostWidth> positions;
  for (int64_t first = 0; first < block.length; first += groupRows) {
    const int64_t end = std::min(block.length, first + groupRows);
    forEachVector<float>(block.width, [&](int64_t index, auto count) HWY_ATTR {
      Leaders leaders = noLeaders();
      if (first > 0) leaders = {loadLanes(&values[index]), loadLanes(&positions[index])};
      for (int64_t row = first; row < end; ++row) {
        const auto lanes = loadLanes(x + row * block.stride + index, count);
        challenge<kLast>(leaders, hn::Xor(lanes, sign), row);
      }
      storeLanes(leaders.values, &values[index]);
      storeLanes(leaders.positions, &positions[index]);
    });
  }
  std::copy_n(positions.begin(), block.width, y);
}

/// One short row for each lane.
template <bool kLast>
HWY_INLINE void argOfShortRows(const float* x, int64_t* y, int64_t length, Floats sign) {
  const auto starts = hn::Mul(hn::Iota(TagOf<int32_t>(), 0), splat(static_cast<int32_t>(length)));
  Leaders leaders = noLeaders();
  for (int64_t position = 0; position < length; ++position) {
    const auto lanes = hn::GatherIndex(TagOf<float>(), x + position, starts);
    challenge<kLast>(leaders, hn::Xor(lanes, sign), position);
  }
  std::array<int32_t, kLanesOf<float>> positions;
  storeLanes(leaders.positions, positions.data());
  std::ranges::copy(positions, y);
}

template <bool kLast>
void argOfSlabs(const float* x, int64_t* y, ArgBlock block, bool greatest) {
  constexpr int64_t kLongestGathered = 32;
  const Floats sign = splat(greatest ? 0.0F : -0.0F);
  int64_t slab = 0;
  if (block.stride == 1 && block.length <= kLongestGathered) {
    for (; slab + kLanesOf<float> <= block.outer; slab += kLanesOf<float>) {
      argOfShortRows<kLast>(x + slab * block.length, y + slab, block.length, sign);
    }
  }
  for (; slab < block.outer; ++slab) {
    const float* source = x + slab * block.length * block.stride;
    if (block.stride == 1) {
      y[slab] = argOfRow<kLast>(source, block.length, greatest);
    } else {
      argOfColumns<kLast>(source, y + slab * block.stride, block, sign);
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

void argOfLines(const Context& context, ArgReduceOptions options, ElementType type, AxisShape shape,
                const void* x, int64_t* y) {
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

/// Threads find the winners of parts of the row, and those then compete in order.
int64_t argOfLongRow(const Context& context, ArgReduceOptions options, ElementType type,
                     int64_t length, const void* x) {
  constexpr int64_t kMostParts = 64;
  const int64_t partLength =
      std::max(evenPart(length, kTaskElements), divideRoundingUp(length, kMostParts));
  const int64_t parts = divideRoundingUp(length, partLength);
  const Context alone{.isa = context.isa};
  std::array<int64_t, kMostParts> positions;
  alignas(uint64_t) std::array<std::byte, kMostParts * sizeof(uint64_t)> winners;
  parallelFor(context, parts, [&](int64_t part, int /*worker*/) {
    const int64_t start = part * partLength;
    argOfLines(alone, options, type, {.axis = std::min(partLength, length - start)},
               advance(x, start, type), &positions[part]);
    positions[part] += start;
    std::memcpy(advance(winners.data(), part, type), advance(x, positions[part], type),
                elementSize(type));
  });
  int64_t best = 0;
  argOfLines(alone, options, type, {.axis = parts}, winners.data(), &best);
  return positions[best];
}

}  // namespace

void argReduce(const Context& context, ArgReduceOptions options, ElementType type, AxisShape shape,
               const void* x, int64_t* y) {
  if (shape.outer == 0 || shape.inner == 0) return;
  if (shape.inner > 1 || shape.axis <= kTaskElements || shape.outer >= context.workerCount()) {
    return argOfLines(context, options, type, shape, x, y);
  }
  for (int64_t row = 0; row < shape.outer; ++row) {
    y[row] = argOfLongRow(context, options, type, shape.axis, advance(x, row * shape.axis, type));
  }
}

}  // namespace rlx::cpu
#endif
