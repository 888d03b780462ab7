#include "kernels/cpu/dense/line/transforms.h"

#include <algorithm>

#include "kernels/cpu/dispatch.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/dense/line/transforms.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/dense/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE::line {

namespace hn = hwy::HWY_NAMESPACE;
using dense::kFloats;
using dense::kLanes;
using dense::Vector;

namespace {

/// Two vectors of channels. Both transforms keep four such sums: enough to hide the FMA's latency,
/// at one load for each multiply.
struct Channels {
  Vector low;
  Vector high;

  HWY_INLINE void add(float factor, const Channels& value) {
    const Vector factors = hn::Set(kFloats, factor);
    low = hn::MulAdd(factors, value.low, low);
    high = hn::MulAdd(factors, value.high, high);
  }
};

/// Where the two vectors lie in a pixel or a point.
struct Offsets {
  int64_t low;
  int64_t high;

  HWY_INLINE Channels load(const float* source) const {
    return {hn::LoadU(kFloats, source + low), hn::LoadU(kFloats, source + high)};
  }
  HWY_INLINE void store(const Channels& value, float* target) const {
    hn::StoreU(value.low, kFloats, target + low);
    hn::StoreU(value.high, kFloats, target + high);
  }
};

HWY_INLINE Channels zeros() {
  return {hn::Zero(kFloats), hn::Zero(kFloats)};
}

HWY_INLINE Channels plus(const Channels& left, const Channels& right) {
  return {hn::Add(left.low, right.low), hn::Add(left.high, right.high)};
}

HWY_INLINE Channels minus(const Channels& left, const Channels& right) {
  return {hn::Sub(left.low, right.low), hn::Sub(left.high, right.high)};
}

HWY_NOINLINE void storePartly(const LineOutputTile& tile, int64_t output, int64_t channel,
                              Vector low, Vector high) {
  HWY_ALIGN float sums[2 * kLanes];
  Offsets{0, kLanes}.store({low, high}, sums);
  const Epilogue own = tile.epilogue.from(output, channel);
  float* y = tile.y + output * tile.yStride + channel;
  for (int64_t index = 0; index < tile.channels - channel; ++index) {
    float value = sums[index];
    if (own.bias != nullptr) value += own.bias[index];
    if (own.residual != nullptr) value += own.residual[index];
    y[index] = std::min(std::max(value, own.lowest), own.highest);
  }
}

}  // namespace

Energies energiesOf(const float* const* pixels, int64_t count, int64_t channels) {
  Vector total = hn::Zero(kFloats);
  Vector least = hn::Inf(kFloats);
  for (int64_t pixel = 0; pixel < count; ++pixel) {
    Channels sums = zeros();
    for (int64_t next = 0; next < channels; next += int64_t{2} * kLanes) {
      const Offsets at{std::min(next, channels - kLanes),
                       std::min(next + kLanes, channels - kLanes)};
      const Channels value = at.load(pixels[pixel]);
      sums = {hn::MulAdd(value.low, value.low, sums.low),
              hn::MulAdd(value.high, value.high, sums.high)};
    }
    const Vector energy = hn::Add(sums.low, sums.high);
    total = hn::Add(total, energy);
    least = hn::Min(least, energy);
  }
  return {hn::ReduceSum(kFloats, total), hn::ReduceSum(kFloats, least)};
}

void transformInput(const LineInputTile& shared) {
  const LineInputTile own = shared;  // Stores can't alias a local copy.
  const int64_t inputs = own.tile.inputs;
  const int64_t pairs = own.tile.pairs();
  const int64_t last = own.channels - kLanes;
  // The last vectors, and the last two pairs, may overlap those before them.
  for (int64_t next = 0; next < own.channels; next += int64_t{2} * kLanes) {
    const Offsets at{std::min(next, last), std::min(next + kLanes, last)};
    for (int64_t nextPair = 0; nextPair < pairs; nextPair += 2) {
      const int64_t pair = std::min(nextPair, pairs - 2);
      const float* factors = own.matrix + pair * inputs;
      const float* const* pixel = own.pixels;
      Channels even[] = {zeros(), zeros()};
      Channels odd[] = {zeros(), zeros()};
      for (const float* end = factors + inputs; factors < end; factors += 2) {
        const Channels first = at.load(pixel[0]);
        even[0].add(factors[0], first);
        even[1].add(factors[inputs], first);
        const Channels second = at.load(pixel[own.pixelStep]);
        odd[0].add(factors[1], second);
        odd[1].add(factors[inputs + 1], second);
        pixel += 2 * own.pixelStep;
      }
      float* point = own.points + 2 * pair * own.pointStride;
      at.store(pair == 0 ? even[0] : plus(even[0], odd[0]), point);
      at.store(minus(pair == 0 ? zeros() : even[0], odd[0]), point + own.pointStride);
      at.store(plus(even[1], odd[1]), point + 2 * own.pointStride);
      at.store(minus(even[1], odd[1]), point + 3 * own.pointStride);
    }
  }
}

void transformOutput(const LineOutputTile& tile) {
  const int64_t pairs = tile.tile.pairs() - 1;
  const int64_t last = tile.outputs - 1;
  const int64_t lastVector = roundUp(tile.channels, kLanes) - kLanes;
  const Vector lowest = hn::Set(kFloats, tile.epilogue.lowest);
  const Vector highest = hn::Set(kFloats, tile.epilogue.highest);
  for (int64_t channel = 0; channel < tile.channels; channel += int64_t{2} * kLanes) {
    const Offsets at{channel, std::min(channel + kLanes, lastVector)};
    const bool isWhole = channel + int64_t{2} * kLanes <= tile.channels;
    const auto finish = [&](int64_t output, Channels value) HWY_ATTR {
      if (output >= tile.storedOutputs) return;
      if (output == last) value = plus(value, at.load(tile.points + tile.pointStride));
      if (HWY_UNLIKELY(!isWhole)) return storePartly(tile, output, channel, value.low, value.high);
      const Epilogue& epilogue = tile.epilogue;
      if (epilogue.bias != nullptr) value = plus(value, at.load(epilogue.bias));
      if (epilogue.residual != nullptr) {
        value = plus(value, at.load(epilogue.residual + output * epilogue.residualStride));
      }
      at.store(
          {dense::clamp(value.low, lowest, highest), dense::clamp(value.high, lowest, highest)},
          tile.y + output * tile.yStride);
    };
    for (int64_t output = 0; output < tile.storedOutputs; output += 4) {
      const auto rowOf = [&](int64_t row) {
        return tile.matrix + std::min(output + row, last) * pairs;
      };
      const float* const factors[] = {rowOf(0), rowOf(1), rowOf(2), rowOf(3)};
      const float* point = tile.points;
      Channels first = output == 0 ? at.load(point) : zeros();
      Channels second = zeros();
      Channels third = zeros();
      Channels fourth = zeros();
      for (int64_t pair = 0; pair < pairs; ++pair) {
        point += 2 * tile.pointStride;
        const Channels positive = at.load(point);
        const Channels negative = at.load(point + tile.pointStride);
        const Channels even = plus(positive, negative);
        const Channels odd = minus(positive, negative);
        first.add(factors[0][pair], even);
        second.add(factors[1][pair], odd);
        third.add(factors[2][pair], even);
        fourth.add(factors[3][pair], odd);
      }
      // One copy of the last steps serves all four, as the sums move up.
#pragma GCC unroll 1
      for (int64_t row = output; row < output + 4; ++row) {
        finish(row, first);
        first = second;
        second = third;
        third = fourth;
      }
    }
  }
}

}  // namespace rlx::cpu::HWY_NAMESPACE::line
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rlx::cpu {

LineTransforms lineTransforms(Isa isa) {
  return {RLX_FOR_ISA(isa, line::energiesOf), RLX_FOR_ISA(isa, line::transformInput),
          RLX_FOR_ISA(isa, line::transformOutput)};
}

}  // namespace rlx::cpu
#endif
