// Vector types and steps that the dense kernels share. Included once for each Highway target.
#if defined(RLX_DENSE_VECTORS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef RLX_DENSE_VECTORS_INL_H_
#undef RLX_DENSE_VECTORS_INL_H_
#else
#define RLX_DENSE_VECTORS_INL_H_
#endif

#include "kernels/cpu/dispatch.h"

#include <hwy/highway.h>

#include "kernels/cpu/dense/packing.h"

// Arrays of vectors stay in registers only if every loop over them is unrolled.
#define RLX_UNROLLED _Pragma("GCC unroll 32")

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE::dense {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, kPanelColumns>;
using Vector = hn::Vec<Floats>;
inline constexpr Floats kFloats;
inline constexpr int kLanes = hn::MaxLanes(kFloats);

// A NaN in `value` passes through these. x86 returns the second operand when either is NaN.
#define RLX_DENSE_X86 (HWY_ARCH_X86 && HWY_TARGET != HWY_EMU128 && HWY_TARGET != HWY_SCALAR)

template <typename V>
HWY_INLINE V atLeast(V value, V lowest) {
  return RLX_DENSE_X86 ? hn::Max(lowest, value)
                       : hn::IfThenElse(hn::Lt(value, lowest), lowest, value);
}

template <typename V>
HWY_INLINE V atMost(V value, V highest) {
  return RLX_DENSE_X86 ? hn::Min(highest, value)
                       : hn::IfThenElse(hn::Gt(value, highest), highest, value);
}

template <typename V>
HWY_INLINE V clamp(V value, V lowest, V highest) {
  return atMost(atLeast(value, lowest), highest);
}

/// sum += left * right, here and in the sum's own register. Left alone, GCC reorders and renames
/// the steps of an unrolled loop until it runs out of registers.
HWY_INLINE void accumulateInPlace(Vector& sum, Vector left, Vector right) {
#if RLX_DENSE_X86 && HWY_TARGET <= HWY_AVX2
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(left.raw), "v"(right.raw));
#else
  sum = hn::MulAdd(left, right, sum);
#endif
}

/// Steps an address or index out of the optimizer's sight, which would otherwise work out every
/// later value beforehand and keep them all on the stack.
template <typename T>
HWY_INLINE void advance(T& position, int64_t step) {
  position += step;
  asm volatile("" : "+r"(position));
}

/// Asks for the cache line `bytes` beyond `position`, which may lie past the end of its array.
HWY_INLINE void prefetchAhead(const void* position, size_t bytes) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a pointer may not be formed there.
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(position) + bytes));
}

/// Touches `count` elements if kPartial, and otherwise a whole vector.
template <bool kPartial>
HWY_INLINE Vector load(const float* source, int64_t count) {
  return kPartial ? hn::LoadN(kFloats, source, count) : hn::LoadU(kFloats, source);
}

template <bool kPartial>
HWY_INLINE void store(Vector value, float* target, int64_t count) {
  if constexpr (kPartial) {
    hn::StoreN(value, kFloats, target, count);
  } else {
    hn::StoreU(value, kFloats, target);
  }
}

}  // namespace rlx::cpu::HWY_NAMESPACE::dense
HWY_AFTER_NAMESPACE();

#endif
