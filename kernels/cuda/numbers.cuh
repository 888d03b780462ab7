// Element types on the device, for hand-written and generated kernels alike. NVRTC reads this file
// without the toolkit's headers.
#pragma once

#include "kernels/cuda/arguments.h"

namespace rlx::cuda {

struct Half {
  unsigned short bits;
};
struct Bfloat16 {
  unsigned short bits;
};

template <typename A, typename B>
constexpr bool kIsSame = false;
template <typename A>
constexpr bool kIsSame<A, A> = true;
template <typename T>
constexpr bool kIsHalf = kIsSame<T, Half> || kIsSame<T, Bfloat16>;
template <typename T>
constexpr bool kIsFloat = kIsSame<T, float> || kIsSame<T, double> || kIsHalf<T>;

template <typename T, bool = kIsHalf<T>, bool = kIsFloat<T> || sizeof(T) == sizeof(Index)>
struct Widening {
  using Type = T;
};
template <typename T>
struct Widening<T, true, true> {
  using Type = float;
};
template <typename T>
struct Widening<T, false, false> {
  using Type = Index;
};
/// The type that arithmetic on T is carried out in, as computeTypeOf gives it.
template <typename T>
using Wide = typename Widening<T>::Type;

template <typename T>
__device__ Wide<T> widen(T x) {
  if constexpr (kIsSame<T, Half>) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
    return wide;
  } else if constexpr (kIsSame<T, Bfloat16>) {
    return __uint_as_float(static_cast<unsigned>(x.bits) << 16);
  } else {
    return x;
  }
}

template <typename T>
__device__ Wide<T> lowestOf() {
  if constexpr (kIsFloat<T>) {
    return -__uint_as_float(0x7F800000);
  } else {
    return static_cast<T>(-1) < T{} ? static_cast<T>(1ULL << (8 * sizeof(T) - 1)) : T{};
  }
}

template <typename T>
__device__ Wide<T> highestOf() {
  if constexpr (kIsFloat<T>) {
    return __uint_as_float(0x7F800000);
  } else {
    return static_cast<T>(~lowestOf<T>());
  }
}

/// Rounds toward an odd last bit, so that rounding again to fewer bits is like rounding once.
template <typename T>
__device__ float stickyFloat(T x) {
  if constexpr (kIsSame<T, float>) {
    return x;
  } else {
    const auto exact = static_cast<double>(x);
    const float truncated = __double2float_rz(exact);
    return __uint_as_float(__float_as_uint(truncated) | (truncated != exact ? 1U : 0U));
  }
}

/// As ONNX's Cast; kernels/cpu/elementwise/convert.h gives the rules.
template <typename To, typename From>
__device__ To convert(From source) {
  [[maybe_unused]] const auto x = widen(source);
  To result;
  if constexpr (kIsSame<To, From>) {
    result = source;
  } else if constexpr (kIsSame<To, Half>) {
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result.bits) : "f"(stickyFloat(x)));
  } else if constexpr (kIsSame<To, Bfloat16>) {
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result.bits) : "f"(stickyFloat(x)));
  } else if constexpr (kIsFloat<From> && !kIsFloat<To> && !kIsSame<To, bool>) {
    result = x == x ? static_cast<To>(x) : To{};
    if (x <= static_cast<Wide<From>>(lowestOf<To>())) result = static_cast<To>(lowestOf<To>());
    if (x >= static_cast<Wide<From>>(highestOf<To>())) result = static_cast<To>(highestOf<To>());
  } else {
    result = static_cast<To>(x);
  }
  return result;
}

/// These two propagate NaN.
template <typename T>
__device__ T maximum(T a, T b) {
  if constexpr (kIsSame<T, float>) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  } else {
    return a > b || a != a ? a : b;
  }
}

template <typename T>
__device__ T minimum(T a, T b) {
  if constexpr (kIsSame<T, float>) {
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  } else {
    return a < b || a != a ? a : b;
  }
}

constexpr int kWarpThreads = 32;
constexpr unsigned kWholeWarp = 0xFFFFFFFF;

/// The thread's number in a one-dimensional grid.
__device__ inline Index threadNumber() {
  return static_cast<Index>(blockIdx.x) * blockDim.x + threadIdx.x;
}

/// Divides `number` by a positive `divisor`, and returns the remainder. 32-bit division is several
/// times faster, and nearly always enough.
__device__ inline Index takeRemainder(Index& number, Index divisor) {
  const Index dividend = number;
  if (((dividend | divisor) >> 32) == 0) {
    number = static_cast<unsigned>(dividend) / static_cast<unsigned>(divisor);
  } else {
    number = dividend / divisor;
  }
  return dividend - number * divisor;
}

__device__ inline void report(Reporter reporter, Fault fault, Index index = 0, Index bound = 0) {
  Status& status = *reporter.status;
  if (atomicCAS(reinterpret_cast<int*>(&status.fault), 0, static_cast<int>(fault)) != 0) return;
  status.origin = reporter.origin;
  status.index = index;
  status.bound = bound;
}

/// Counts a negative index from the end. One that is out of range is reported, and gives -1.
__device__ inline Index resolveIndex(Reporter reporter, Index index, Index bound) {
  if (index >= -bound && index < bound) return index < 0 ? index + bound : index;
  report(reporter, Fault::IndexOutOfRange, index, bound);
  return -1;
}

}  // namespace rlx::cuda
