#include "kernels/cpu/integer/winograd_transforms.h"

#include <algorithm>

#include "kernels/cpu/dispatch.h"
#include "kernels/cpu/integer/tile.h"
#include "kernels/cpu/integer/wide.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/integer/winograd_transforms.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/dense/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE::integer_winograd {

#if RLX_DENSE_X86 && HWY_TARGET == HWY_AVX3

const integer::WinogradTransforms* transforms() {
  return nullptr;
}

#else

namespace hn = hwy::HWY_NAMESPACE;
using integer::kPanelColumns;
using integer::kTileColumns;
using integer::kWinogradSide;
using integer::kWinogradTile;

constexpr hn::CappedTag<int16_t, integer::kFewestWinogradInputs> kShorts;
// Unsigned, since the sums wrap.
constexpr hn::Repartition<uint32_t, decltype(kShorts)> kWords;
constexpr hn::RebindToSigned<decltype(kWords)> kInts;
using Shorts = hn::Vec<decltype(kShorts)>;
using Words = hn::Vec<decltype(kWords)>;

/// No result is more than ten times the largest input.
HWY_INLINE void transformInputLine(const Shorts (&in)[kWinogradSide],
                                   Shorts (&out)[kWinogradSide]) {
  const Shorts nearEven = hn::Sub(in[4], hn::ShiftLeft<2>(in[2]));
  const Shorts nearOdd = hn::Sub(in[3], hn::ShiftLeft<2>(in[1]));
  const Shorts farEven = hn::Sub(in[4], in[2]);
  const Shorts farOdd = hn::Sub(in[3], in[1]);
  const Shorts twice = hn::Add(farOdd, farOdd);
  out[0] = hn::Add(hn::ShiftLeft<2>(hn::Sub(in[0], in[2])), farEven);
  out[1] = hn::Add(nearEven, nearOdd);
  out[2] = hn::Sub(nearEven, nearOdd);
  out[3] = hn::Add(farEven, twice);
  out[4] = hn::Sub(farEven, twice);
  out[5] = hn::Sub(hn::Sub(in[5], in[3]), hn::Add(twice, twice));
}

HWY_INLINE void transformOutputLine(const Words (&in)[kWinogradSide], Words (&out)[kWinogradTile]) {
  const Words nearSum = hn::Add(in[1], in[2]);
  const Words nearDifference = hn::Sub(in[1], in[2]);
  const Words farSum = hn::Add(in[3], in[4]);
  const Words farDifference = hn::Sub(in[3], in[4]);
  const Words twice = hn::Add(farDifference, farDifference);
  out[0] = hn::Add(in[0], hn::Add(nearSum, farSum));
  out[1] = hn::Add(nearDifference, twice);
  out[2] = hn::Add(nearSum, hn::ShiftLeft<2>(farSum));
  out[3] = hn::Add(nearDifference, hn::ShiftLeft<2>(hn::Add(twice, in[5])));
}

void transformInput(const integer::WinogradInput& tile) {
  constexpr int64_t kLanes = hn::MaxLanes(kShorts);
  const hn::Rebind<uint8_t, decltype(kShorts)> bytes;
  const uint8_t flip = tile.isSigned ? 0x80 : 0;
  const Shorts flips = hn::Set(kShorts, flip);
  const Shorts zero = hn::Set(kShorts, static_cast<int16_t>(tile.zero ^ flip));
  const int64_t channels = tile.channels;
  const int64_t pointStride = tile.pointStride;
  for (int64_t next = 0; next < channels; next += kLanes) {
    const int64_t channel = std::min(next, channels - kLanes);  // The last vector may overlap.
    Shorts columns[kWinogradSide][kWinogradSide];
    Shorts line[kWinogradSide];
    for (int column = 0; column < kWinogradSide; ++column) {
      RLX_UNROLLED for (int row = 0; row < kWinogradSide; ++row) {
        const auto stored = hn::LoadU(bytes, tile.pixels[row * kWinogradSide + column] + channel);
        line[row] = hn::Sub(hn::Xor(hn::PromoteTo(kShorts, stored), flips), zero);
      }
      transformInputLine(line, columns[column]);
    }
    int16_t* target = tile.points + channel;
    for (int row = 0; row < kWinogradSide; ++row) {
      Shorts points[kWinogradSide];
      RLX_UNROLLED for (int column = 0; column < kWinogradSide; ++column) {
        line[column] = columns[column][row];
      }
      transformInputLine(line, points);
      RLX_UNROLLED for (const Shorts point : points) {
        hn::StoreU(point, kShorts, target);
        dense::advance(target, pointStride);
      }
    }
  }
}

void transformOutput(const int32_t* products, int64_t pointStride, int64_t tiles, int32_t* sums) {
  constexpr int64_t kLanes = hn::MaxLanes(kInts);
  const Words inverseOfNine = hn::Set(kWords, 0x38E3'8E39);
  const int64_t lineStride = tiles * kWinogradTile * kTileColumns;
  for (int64_t at = 0; at < tiles * kPanelColumns; at += kLanes) {
    Words rows[kWinogradSide][kWinogradTile];
    Words line[kWinogradSide];
    const int32_t* source = products + at;
    for (auto& row : rows) {
      RLX_UNROLLED for (Words& point : line) {
        point = hn::BitCast(kWords, hn::LoadU(kInts, source));
        dense::advance(source, pointStride);
      }
      transformOutputLine(line, row);
    }
    int32_t* target = sums + at / kPanelColumns * kWinogradTile * kTileColumns + at % kPanelColumns;
    for (int column = 0; column < kWinogradTile; ++column, target += kTileColumns) {
      Words scaled[kWinogradTile];
      RLX_UNROLLED for (int row = 0; row < kWinogradSide; ++row) line[row] = rows[row][column];
      transformOutputLine(line, scaled);
      RLX_UNROLLED for (int row = 0; row < kWinogradTile; ++row) {
        const auto times64 = hn::BitCast(kInts, hn::Mul(scaled[row], inverseOfNine));
        hn::StoreU(hn::ShiftRight<6>(times64), kInts, target + row * lineStride);
      }
    }
  }
}

const integer::WinogradTransforms* transforms() {
  static constexpr integer::WinogradTransforms kTransforms{transformInput, transformOutput};
  return &kTransforms;
}

#endif

}  // namespace rlx::cpu::HWY_NAMESPACE::integer_winograd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rlx::cpu::integer {

const WinogradTransforms* winogradTransformsFor(Isa isa) {
  return RLX_FOR_ISA(integerIsaFor(isa), integer_winograd::transforms)();
}

}  // namespace rlx::cpu::integer
#endif
