#include "kernels/cpu/dense/clamp.h"

#include "kernels/cpu/dispatch.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/dense/clamp.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/dense/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE::dense {

void clampInPlace(float* values, int64_t count, float lowest, float highest) {
  const Vector low = hn::Set(kFloats, lowest);
  const Vector high = hn::Set(kFloats, highest);
  for (; count >= kLanes; count -= kLanes, values += kLanes) {
    store<false>(clamp(load<false>(values, kLanes), low, high), values, kLanes);
  }
  if (count > 0) store<true>(clamp(load<true>(values, count), low, high), values, count);
}

}  // namespace rlx::cpu::HWY_NAMESPACE::dense
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rlx::cpu {

void clampAll(Isa isa, float* values, int64_t count, float lowest, float highest) {
  RLX_FOR_ISA(isa, dense::clampInPlace)(values, count, lowest, highest);
}

}  // namespace rlx::cpu
#endif
