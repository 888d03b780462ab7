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

/// `kVectors` vectors of channels from `first` on, or else `kPartial` of one.
template <int kVectors, bool kPartial, bool kSigned>
HWY_NOINLINE void multiplyVectors(const DepthwiseTile& tile, int64_t first, int32_t* target) {
  const auto load = [&](const uint8_t* pixel, int vector) HWY_ATTR {
    const uint8_t* source = pixel + first + vector * kLanes;
    return hn::ResizeBitCast(kBytePairs, kPartial
                                             ? hn::LoadN(kBytes, source, tile.channels.end - first)
                                             : hn::LoadU(kBytes, source));
  };
  const uint8_t* const* taps = tile.taps;
  for (int64_t pixel = 0; pixel < tile.pixels; ++pixel, target += integer::kTileColumns) {
    hn::Vec<decltype(kInts)> sums[kVectors];  // NOLINT(*-avoid-c-arrays): of vectors.
    RLX_UNROLLED for (auto& sum : sums) sum = hn::Zero(kInts);
    for (int64_t pair = 0; pair < tile.tapPairs; ++pair, taps += 2) {
      const int16_t* weights = tile.weights + 2 * (pair * tile.paddedChannels + first);
      RLX_UNROLLED for (int vector = 0; vector < kVectors; ++vector) {
        auto both =
            hn::InterleaveWholeLower(kBytePairs, load(taps[0], vector), load(taps[1], vector));
        if constexpr (kSigned) both = hn::Xor(both, hn::Set(kBytePairs, 0x80));
        const auto products = hn::WidenMulPairwiseAdd(
            kInts, hn::PromoteTo(kShorts, both), hn::LoadU(kShorts, weights + 2 * vector * kLanes));
        sums[vector] = hn::Add(sums[vector], products);
      }
    }
    RLX_UNROLLED for (int vector = 0; vector < kVectors; ++vector) {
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
