#include "kernels/cpu/integer/depthwise.h"

#include "kernels/cpu/dispatch.h"
#include "kernels/cpu/integer/tile.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/integer/depthwise.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/dense/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE::integer_depthwise {

namespace hn = hwy::HWY_NAMESPACE;
using integer::DepthwiseTile;

constexpr hn::CappedTag<int32_t, integer::kPanelColumns> kInts;
constexpr hn::Repartition<int16_t, decltype(kInts)> kShorts;
constexpr hn::Rebind<uint8_t, decltype(kShorts)> kBytePairs;
constexpr hn::Half<decltype(kBytePairs)> kBytes;
constexpr int kLanes = hn::MaxLanes(kInts);

/// A vector of channels of two pixels, interleaved and widened. Only `count` if kPartial.
template <bool kPartial, bool kSigned>
HWY_INLINE hn::Vec<decltype(kShorts)> pairsOf(const uint8_t* first, const uint8_t* second,
                                              int64_t count) {
#if RLX_DENSE_X86 && HWY_TARGET == HWY_AVX2
  // Loading into both halves of a vector is free, and widening across them is slow.
  if constexpr (!kPartial) {
    const auto load = [](const uint8_t* source)
                          HWY_ATTR { return _mm256_broadcastq_epi64(_mm_loadu_si64(source)); };
    __m256i both = _mm256_unpacklo_epi8(load(first), load(second));
    if constexpr (kSigned) both = _mm256_xor_si256(both, _mm256_set1_epi8(INT8_MIN));
    constexpr int16_t kZeroAbove = INT16_MIN;
    return {_mm256_shuffle_epi8(both, hn::Iota(kShorts, kZeroAbove).raw)};
  }
#endif
  const auto load = [&](const uint8_t* source) HWY_ATTR {
    return hn::ResizeBitCast(
        kBytePairs, kPartial ? hn::LoadN(kBytes, source, count) : hn::LoadU(kBytes, source));
  };
  auto both = hn::InterleaveWholeLower(kBytePairs, load(first), load(second));
  if constexpr (kSigned) both = hn::Xor(both, hn::Set(kBytePairs, 0x80));
  return hn::PromoteTo(kShorts, both);
}

/// `kVectors` vectors of channels from `first` on, or else `kPartial` of one.
template <int kVectors, bool kPartial, bool kSigned>
HWY_NOINLINE void multiplyVectors(const DepthwiseTile tile, int64_t first, int32_t* target) {
  const uint8_t* const* taps = tile.taps;
  for (int64_t pixel = 0; pixel < tile.pixels; ++pixel, target += integer::kTileColumns) {
    hn::Vec<decltype(kInts)> sums[kVectors];  // NOLINT(*-avoid-c-arrays): of vectors.
    RLX_UNROLLED for (auto& sum : sums) sum = hn::Zero(kInts);
    for (int64_t pair = 0; pair < tile.tapPairs; ++pair, taps += 2) {
      const int16_t* weights = tile.weights + 2 * (pair * tile.paddedChannels + first);
      RLX_UNROLLED for (int64_t vector = 0; vector < kVectors; ++vector) {
        const int64_t channel = first + vector * kLanes;
        const auto both = pairsOf<kPartial, kSigned>(taps[0] + channel, taps[1] + channel,
                                                     tile.channels.end - channel);
        const auto products =
            hn::WidenMulPairwiseAdd(kInts, both, hn::LoadU(kShorts, weights + 2 * vector * kLanes));
        sums[vector] = hn::Add(sums[vector], products);
      }
    }
    RLX_UNROLLED for (int64_t vector = 0; vector < kVectors; ++vector) {
      hn::StoreU(sums[vector], kInts, target + vector * kLanes);
    }
  }
}

template <bool kSigned>
void multiplyChannels(const DepthwiseTile& tile, int32_t* sums) {
  constexpr int kWide = 4;
  for (int64_t first = tile.channels.begin; first < tile.channels.end;) {
    int32_t* target = sums + (first - tile.channels.begin);
    const int64_t vectors = (tile.channels.end - first) / kLanes;
    if (vectors >= kWide) {
      multiplyVectors<kWide, false, kSigned>(tile, first, target);
    } else if (vectors > 0) {
      multiplyVectors<1, false, kSigned>(tile, first, target);
    } else {
      multiplyVectors<1, true, kSigned>(tile, first, target);
    }
    first += vectors >= kWide ? kWide * kLanes : kLanes;
  }
}

void multiply(const DepthwiseTile& tile, int32_t* sums) {
  tile.isSigned ? multiplyChannels<true>(tile, sums) : multiplyChannels<false>(tile, sums);
}

}  // namespace rlx::cpu::HWY_NAMESPACE::integer_depthwise
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rlx::cpu::integer {

void multiplyDepthwise(Isa isa, const DepthwiseTile& tile, int32_t* sums) {
  RLX_FOR_ISA(isa, integer_depthwise::multiply)(tile, sums);
}

}  // namespace rlx::cpu::integer
#endif
