#include "kernels/cpu/ordering/top_few.h"

#include <array>
#include <limits>

#include "kernels/cpu/dispatch.h"
#include "kernels/cpu/reduction/common.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/ordering/top_few.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/reduction/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE {

inline constexpr int64_t kLargestFew = 16;

namespace {

using Integers = VectorOf<int32_t>;
constexpr int64_t kLanes = kLanesOf<int32_t>;

/// Ordered as in keys.h, with the wanted end greatest, and never the least int32.
HWY_INLINE Integers keysOf(VectorOf<float> values, Integers flip) {
  constexpr int32_t kNan = 0x7F800001;
  const TagOf<int32_t> d;
  const auto magnitudes = hn::Min(hn::BitCast(d, hn::Abs(values)), splat(kNan));
  const auto negative = hn::VecFromMask(d, hn::RebindMask(d, hn::Lt(values, splat(0.0F))));
  const auto negates = hn::Xor(negative, flip);
  return hn::Sub(hn::Xor(magnitudes, negates), negates);
}

struct Entry {
  Integers keys;
  Integers positions;
};

HWY_INLINE void insert(Entry* list, int64_t k, Entry entry) {
  const auto keys = entry.keys;
  for (int64_t rank = 0; rank < k; ++rank) {
    // From the first entry that the new key beats, each one moves down a rank.
    const Entry held = list[rank];
    const auto moves = hn::Gt(keys, held.keys);
    list[rank] = {hn::Max(entry.keys, held.keys),
                  hn::IfThenElse(moves, entry.positions, held.positions)};
    entry = {hn::Min(entry.keys, held.keys),
             hn::IfThenElse(moves, held.positions, entry.positions)};
  }
}

}  // namespace

void topFew(TopFew problem, const float* x, float* values, int64_t* indices, int64_t begin,
            int64_t end) {
  constexpr int64_t kRowsAhead = 16;
  const TagOf<int32_t> d;
  const auto [shape, k, descending] = problem;
  const auto flip = splat<int32_t>(descending ? 0 : -1);
  int64_t slab = begin / shape.inner;
  int64_t column = begin % shape.inner;
  for (int64_t first = begin; first < end; first += kLanes) {
    // Lanes past the end repeat the first line.
    const int64_t lines = std::min(kLanes, end - first);
    const bool isContiguous = column + kLanes <= shape.inner;
    const float* source = x + slab * shape.axis * shape.inner + column;
    std::array<int32_t, kLanes> starts{};
    std::array<int64_t, kLanes> targets;
    for (int64_t lane = 0; lane < lines; ++lane) {
      starts[lane] = static_cast<int32_t>(x + slab * shape.axis * shape.inner + column - source);
      targets[lane] = slab * k * shape.inner + column;
      if (++column < shape.inner) continue;
      column = 0;
      ++slab;
    }
    const Integers offsets = loadLanes(starts.data());
    std::array<Entry, kLargestFew> list;
    std::fill_n(list.begin(), k, Entry{splat(std::numeric_limits<int32_t>::min()), hn::Zero(d)});
    for (int64_t position = 0; position < shape.axis; ++position) {
      const float* row = source + position * shape.inner;
      __builtin_prefetch(source + std::min(position + kRowsAhead, shape.axis - 1) * shape.inner);
      const Integers keys = keysOf(
          isContiguous ? loadLanes(row) : hn::GatherIndex(TagOf<float>(), row, offsets), flip);
      // Only this far along are new entries rare enough for a branch to be predicted.
      if (position > 2 * kLanes * k && hn::AllFalse(d, hn::Gt(keys, list[k - 1].keys))) continue;
      insert(list.data(), k, {keys, splat(static_cast<int32_t>(position))});
    }
    for (int64_t rank = 0; rank < k; ++rank) {
      std::array<int32_t, kLanes> positions;
      storeLanes(list[rank].positions, positions.data());
      for (int64_t lane = 0; lane < lines; ++lane) {
        const int64_t target = targets[lane] + rank * shape.inner;
        values[target] = source[starts[lane] + positions[lane] * shape.inner];
        indices[target] = positions[lane];
      }
    }
  }
}

}  // namespace rlx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rlx::cpu {

bool TopFew::pays() const {
  constexpr int64_t kFewestLines = 8;
  if (k > HWY_STATIC_NAMESPACE::kLargestFew || shape.outer * shape.inner < kFewestLines)
    return false;
  // The offsets of a vector's lines are int32.
  if (shape.axis * shape.inner > std::numeric_limits<int32_t>::max() / kMostLanes) return false;
  return shape.inner >= kFewestLines || shape.axis * (k + 4) <= 512;
}

void TopFew::run(Isa isa, const float* x, float* values, int64_t* indices, int64_t begin,
                 int64_t end) const {
  RLX_FOR_ISA(isa, topFew)(*this, x, values, indices, begin, end);
}

}  // namespace rlx::cpu
#endif
