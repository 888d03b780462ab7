#include "kernels/cpu/random/fill.h"

#include <array>
#include <cmath>
#include <numbers>

#include "kernels/cpu/dispatch.h"
#include "kernels/shape.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/random/fill.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/elementwise/vector_math-inl.h"
#include "kernels/cpu/reduction/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE {
namespace {

using Words = VectorOf<uint32_t>;
using Floats = VectorOf<float>;

struct WordVectors {
  Words word0, word1, word2, word3;
};

/// Returns the high halves of the 64-bit products, and leaves the low ones in `words`.
HWY_INLINE Words multiplyWide(Words& words, uint32_t multiplier) {
  const TagOf<uint32_t> d;
  const auto even = hn::BitCast(d, hn::MulEven(words, splat(multiplier)));
  const auto odd = hn::BitCast(d, hn::MulOdd(words, splat(multiplier)));
  words = hn::InterleaveEven(d, even, odd);
  return hn::InterleaveOdd(d, even, odd);
}

/// `source.words` for a vector of elements, from a multiple of the lanes on.
HWY_INLINE WordVectors philoxVector(RandomSource source, uint64_t element) {
  const PhiloxWords counter = source.counter(element);
  WordVectors state{hn::Iota(TagOf<uint32_t>(), counter.word0), splat(counter.word1),
                    splat(counter.word2), splat(counter.word3)};
  auto key0 = static_cast<uint32_t>(source.key);
  auto key1 = static_cast<uint32_t>(source.key >> 32);
#pragma GCC unroll 10
  for (int round = 0; round < kPhiloxRounds; ++round) {
    const Words high0 = multiplyWide(state.word0, kPhiloxMultiplier0);
    const Words high1 = multiplyWide(state.word2, kPhiloxMultiplier1);
    state = {hn::Xor(high1, hn::Xor(state.word1, splat(key0))), state.word2,
             hn::Xor(high0, hn::Xor(state.word3, splat(key1))), state.word0};
    key0 += kPhiloxKeyStep0;
    key1 += kPhiloxKeyStep1;
  }
  return state;
}

HWY_INLINE Floats unitFloats(Words words) {
  const auto upper = hn::BitCast(TagOf<int32_t>(), hn::ShiftRight<8>(words));
  return hn::Mul(hn::ConvertTo(TagOf<float>(), upper), splat(0x1p-24F));
}

HWY_INLINE void makeNormal(Floats& first, Floats& second) {
  const TagOf<float> d;
  const Floats radius = hn::Sqrt(hn::Mul(splat(-2.0F), math::log(d, hn::Sub(splat(1.0F), first))));
  const Floats angle = hn::Mul(second, splat(2 * std::numbers::pi_v<float>));
  first = hn::Mul(radius, math::cos(d, angle));
  second = hn::Mul(radius, math::sin(d, angle));
}

}  // namespace

/// `begin` is a multiple of 64.
void fillFloats(RandomSource source, bool normal, float* y, int64_t begin, int64_t end) {
  constexpr int64_t kStep = 4 * kLanesOf<float>;
  std::array<float, kStep> last;
  for (int64_t index = begin; index < end; index += kStep) {
    const WordVectors words = philoxVector(source, index / 4);
    std::array values{unitFloats(words.word0), unitFloats(words.word1), unitFloats(words.word2),
                      unitFloats(words.word3)};
    if (normal) {
      for (const int pair : {0, 2}) makeNormal(values[pair], values[pair + 1]);
    }
    const bool isWhole = index + kStep <= end;
    hn::StoreInterleaved4(values[0], values[1], values[2], values[3], TagOf<float>(),
                          isWhole ? y + index : last.data());
    if (!isWhole) std::copy_n(last.begin(), end - index, y + index);
  }
}

}  // namespace rlx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rlx::cpu {
namespace {

void fillDoubles(RandomSource source, bool normal, double* y, int64_t begin, int64_t end) {
  for (int64_t index = begin; index < end; index += 2) {
    const PhiloxWords words = source.words(index / 2);
    double first = unitDouble(words.word0, words.word1);
    double second = unitDouble(words.word2, words.word3);
    if (normal) {
      const double radius = std::sqrt(-2 * std::log(1 - first));
      const double angle = 2 * std::numbers::pi * second;
      first = radius * std::cos(angle);
      second = radius * std::sin(angle);
    }
    y[index] = first;
    if (index + 1 < end) y[index + 1] = second;
  }
}

void fill(const Context& context, RandomSource source, bool normal, ElementType type, void* y,
          int64_t length) {
  constexpr int64_t kTaskDraws = 8192;
  parallelFor(context, divideRoundingUp(length, kTaskDraws), [&](int64_t task, int /*worker*/) {
    const int64_t begin = task * kTaskDraws;
    const int64_t end = std::min(length, begin + kTaskDraws);
    if (type == ElementType::Float64) {
      fillDoubles(source, normal, static_cast<double*>(y), begin, end);
    } else {
      RLX_FOR_ISA(context.isa, fillFloats)(source, normal, static_cast<float*>(y), begin, end);
    }
  });
}

}  // namespace

void fillUniform(const Context& context, RandomSource source, ElementType type, void* y,
                 int64_t length) {
  fill(context, source, false, type, y, length);
}

void fillNormal(const Context& context, RandomSource source, ElementType type, void* y,
                int64_t length) {
  fill(context, source, true, type, y, length);
}

}  // namespace rlx::cpu
#endif
