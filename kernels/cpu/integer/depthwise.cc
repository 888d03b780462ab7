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

constexpr int kWide = 4;

#if RLX_DENSE_X86 && HWY_TARGET == HWY_AVX2

/// Those of a 7x7 window.
constexpr int64_t kMostWidePairs = 25;

/// Of 32 channels. Widening whole vectors of bytes within their halves takes half the loads and
/// fewer shuffles, and leaves vector v with channels 4v to 4v + 3 and those 16 further.
struct Quarters {
  __m256i first;
  __m256i second;
  __m256i third;
  __m256i fourth;
};

template <bool kSigned>
HWY_INLINE Quarters productsOf(const uint8_t* const* taps, int64_t first, const Quarters& weights) {
  const __m256i zero = _mm256_setzero_si256();
  __m256i left = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(taps[0] + first));
  __m256i right = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(taps[1] + first));
  if constexpr (kSigned) {
    left = _mm256_xor_si256(left, _mm256_set1_epi8(INT8_MIN));
    right = _mm256_xor_si256(right, _mm256_set1_epi8(INT8_MIN));
  }
  const __m256i low = _mm256_unpacklo_epi8(left, right);
  const __m256i high = _mm256_unpackhi_epi8(left, right);
  return {_mm256_madd_epi16(_mm256_unpacklo_epi8(low, zero), weights.first),
          _mm256_madd_epi16(_mm256_unpackhi_epi8(low, zero), weights.second),
          _mm256_madd_epi16(_mm256_unpacklo_epi8(high, zero), weights.third),
          _mm256_madd_epi16(_mm256_unpackhi_epi8(high, zero), weights.fourth)};
}

/// In place, since GCC would otherwise regroup the additions of an unrolled loop and spill.
HWY_INLINE void accumulate(__m256i& sum, __m256i products) {
  asm volatile("vpaddd %1, %0, %0" : "+x"(sum) : "x"(products));
}

/// A kPairs of 0 takes any number.
template <bool kSigned, int kPairs>
HWY_NOINLINE void multiplyQuarters(const DepthwiseTile tile, int64_t first, int32_t* target) {
  const int64_t pairs = kPairs > 0 ? kPairs : tile.tapPairs;
  Quarters weights[kMostWidePairs];
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const auto* quads =
        reinterpret_cast<const __m128i*>(tile.weights + 2 * (pair * tile.paddedChannels + first));
    weights[pair] = {
        _mm256_loadu2_m128i(quads + 4, quads), _mm256_loadu2_m128i(quads + 5, quads + 1),
        _mm256_loadu2_m128i(quads + 6, quads + 2), _mm256_loadu2_m128i(quads + 7, quads + 3)};
  }
  const uint8_t* const* taps = tile.taps;
  for (int64_t left = tile.pixels; left > 0; --left, taps += 2 * pairs) {
    Quarters sums = productsOf<kSigned>(taps, first, weights[0]);
    const auto addPair = [&](int64_t pair) HWY_ATTR {
      const Quarters products = productsOf<kSigned>(taps + 2 * pair, first, weights[pair]);
      accumulate(sums.first, products.first);
      accumulate(sums.second, products.second);
      accumulate(sums.third, products.third);
      accumulate(sums.fourth, products.fourth);
    };
    if constexpr (kPairs > 0) {
      RLX_UNROLLED for (int pair = 1; pair < kPairs; ++pair) addPair(pair);
    } else {
      for (int64_t pair = 1; pair < pairs; ++pair) addPair(pair);
    }
    auto* vectors = reinterpret_cast<__m256i*>(target);
    _mm256_storeu_si256(vectors, _mm256_permute2x128_si256(sums.first, sums.second, 0x20));
    _mm256_storeu_si256(vectors + 1, _mm256_permute2x128_si256(sums.third, sums.fourth, 0x20));
    _mm256_storeu_si256(vectors + 2, _mm256_permute2x128_si256(sums.first, sums.second, 0x31));
    _mm256_storeu_si256(vectors + 3, _mm256_permute2x128_si256(sums.third, sums.fourth, 0x31));
    target += integer::kTileColumns;
  }
}

template <bool kSigned>
HWY_INLINE void multiplyWide(const DepthwiseTile& tile, int64_t first, int32_t* target) {
  constexpr int kUsualPairs = 5;
  tile.tapPairs == kUsualPairs ? multiplyQuarters<kSigned, kUsualPairs>(tile, first, target)
                               : multiplyQuarters<kSigned, 0>(tile, first, target);
}

#else

constexpr int64_t kMostWidePairs = INT64_MAX;

template <bool kSigned>
HWY_INLINE void multiplyWide(const DepthwiseTile& tile, int64_t first, int32_t* target) {
  multiplyVectors<kWide, false, kSigned>(tile, first, target);
}

#endif

template <bool kSigned>
void multiplyChannels(const DepthwiseTile& tile, int32_t* sums) {
  for (int64_t first = tile.channels.begin; first < tile.channels.end;) {
    int32_t* target = sums + (first - tile.channels.begin);
    const int64_t vectors = (tile.channels.end - first) / kLanes;
    const bool isWide = vectors >= kWide && tile.tapPairs <= kMostWidePairs;
    if (isWide) {
      multiplyWide<kSigned>(tile, first, target);
    } else if (vectors > 0) {
      multiplyVectors<1, false, kSigned>(tile, first, target);
    } else {
      multiplyVectors<1, true, kSigned>(tile, first, target);
    }
    first += isWide ? kWide * kLanes : kLanes;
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
