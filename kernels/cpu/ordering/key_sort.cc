#include "kernels/cpu/ordering/key_sort.h"

#include <algorithm>
#include <array>
#include <utility>

#include "kernels/cpu/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/ordering/key_sort.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/reduction/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE {

/// Puts each position at its rank: the count of keys that precede its own. Quadratic, but free of
/// branches, so it wins on short arrays.
template <typename Key>
void sortByCounting(KeyArrays<Key> arrays, int64_t length) {
  using Signed = hwy::MakeSigned<Key>;
  constexpr int64_t kLanes = kLanesOf<Signed>;
  const TagOf<Signed> d;
  // Vector comparisons are signed.
  auto* keys = reinterpret_cast<Signed*>(arrays.keys);
  for (int64_t index = 0; index < length; ++index) keys[index] ^= hwy::LimitsMin<Signed>();
  for (int64_t start = 0; start < length; start += kLanes) {
    const int64_t end = std::min(length, start + kLanes);
    const auto own = loadLanes(keys + start, end - start);
    // Every earlier key is taken to precede, until it is found to be greater.
    auto ranks = hn::Iota(d, start);
    const auto ownIndices = ranks;
    for (int64_t other = 0; other < start; ++other) {
      ranks = hn::Add(ranks, hn::VecFromMask(d, hn::Gt(splat(keys[other]), own)));
    }
    for (int64_t other = start; other < end; ++other) {
      const auto key = splat(keys[other]);
      const auto isEarlier = hn::Lt(splat(static_cast<Signed>(other)), ownIndices);
      ranks = hn::Add(ranks, hn::VecFromMask(d, hn::And(isEarlier, hn::Gt(key, own))));
      ranks = hn::Sub(ranks, hn::VecFromMask(d, hn::AndNot(isEarlier, hn::Lt(key, own))));
    }
    for (int64_t other = end; other < length; ++other) {
      ranks = hn::Sub(ranks, hn::VecFromMask(d, hn::Lt(splat(keys[other]), own)));
    }
    std::array<Signed, kLanes> lanes;
    storeLanes(ranks, lanes.data());
    for (int64_t index = start; index < end; ++index) {
      arrays.sparePositions[lanes[index - start]] = arrays.positions[index];
    }
  }
}

}  // namespace rlx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rlx::cpu {
namespace {

/// One pass for each byte, from the lowest, unless all keys share it.
template <typename Key>
const uint32_t* sortByRadix(const Context& context, KeyArrays<Key> arrays, int64_t length) {
  constexpr int64_t kKeysPerPoll = int64_t{1} << 18;
  const auto digitOf = [](Key key, size_t place) { return key >> (8 * place) & 0xFF; };
  std::array<std::array<uint32_t, 256>, sizeof(Key)> counts{};
  for (int64_t index = 0; index < length; ++index) {
    const Key key = arrays.keys[index];
#pragma GCC unroll 8
    for (size_t place = 0; place < sizeof(Key); ++place) ++counts[place][digitOf(key, place)];
  }
  for (size_t place = 0; place < sizeof(Key); ++place) {
    auto& next = counts[place];
    if (next[digitOf(arrays.keys[0], place)] == length) continue;
    uint32_t total = 0;
    for (uint32_t& count : next) total += std::exchange(count, total);
    for (int64_t start = 0; start < length; start += kKeysPerPoll) {
      if (start > 0 && context.mustStop()) return arrays.positions;
      for (int64_t index = start, end = std::min(length, start + kKeysPerPoll); index < end;
           ++index) {
        const Key key = arrays.keys[index];
        const uint32_t target = next[digitOf(key, place)]++;
        arrays.spareKeys[target] = key;
        arrays.sparePositions[target] = arrays.positions[index];
      }
    }
    std::swap(arrays.keys, arrays.spareKeys);
    std::swap(arrays.positions, arrays.sparePositions);
  }
  return arrays.positions;
}

}  // namespace

const uint32_t* sortByKey(const Context& context, KeyArrays<uint32_t> arrays, int64_t count) {
  if (count > (context.isa == Isa::Baseline ? 96 : 192)) return sortByRadix(context, arrays, count);
  RLX_FOR_ISA(context.isa, sortByCounting<uint32_t>)(arrays, count);
  return arrays.sparePositions;
}

const uint32_t* sortByKey(const Context& context, KeyArrays<uint64_t> arrays, int64_t count) {
  if (count > (context.isa == Isa::Baseline ? 48 : 160)) return sortByRadix(context, arrays, count);
  RLX_FOR_ISA(context.isa, sortByCounting<uint64_t>)(arrays, count);
  return arrays.sparePositions;
}

}  // namespace rlx::cpu
#endif
