// The exponentials of a softmax. Included once for each Highway target.
#if defined(RLX_EXPONENTIALS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef RLX_EXPONENTIALS_INL_H_
#undef RLX_EXPONENTIALS_INL_H_
#else
#define RLX_EXPONENTIALS_INL_H_
#endif

#include <array>
#include <numbers>

#include "kernels/cpu/elementwise/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE::math {

/// e^x of several float32 vectors that are not positive, step by step: one vector's steps form a
/// chain of 40 cycles, which a CPU's scheduler is too small to overlap by itself. The relative
/// error is 2e-7 plus 2e-8 times the argument, which is less than the rounding of the argument
/// causes.
template <class D, class V, size_t kCount>
HWY_INLINE void exponentiateTogether(D d, std::array<V, kCount>& values) {
  const V log2OfE = hn::Set(d, std::numbers::log2e_v<float>);
  const V rounder = hn::Set(d, fit::kRounder + 127);
  std::array<V, kCount> rounded;
  std::array<V, kCount> fractions;
#pragma GCC unroll 4
  for (size_t way = 0; way < kCount; ++way) {
    // This bound has the biased exponent 0, which makes the result exactly 0.
    const V bounded = detail::atLeast(d, values[way], -88.0F);
    rounded[way] = hn::MulAdd(bounded, log2OfE, rounder);
    fractions[way] = hn::MulSub(bounded, log2OfE, hn::Sub(rounded[way], rounder));
    values[way] = hn::Set(d, fit::kPowerOfTwo.back());
  }
#pragma GCC unroll 5
  for (size_t left = fit::kPowerOfTwo.size() - 1; left > 0; --left) {
#pragma GCC unroll 4
    for (size_t way = 0; way < kCount; ++way) {
      values[way] = hn::MulAdd(values[way], fractions[way], hn::Set(d, fit::kPowerOfTwo[left - 1]));
    }
  }
#pragma GCC unroll 4
  for (size_t way = 0; way < kCount; ++way) {
    values[way] = hn::Mul(values[way], detail::powerOfTwo(d, rounded[way]));
  }
}

}  // namespace rlx::cpu::HWY_NAMESPACE::math
HWY_AFTER_NAMESPACE();

#endif
