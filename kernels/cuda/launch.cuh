// What the hand-written kernels share: launching, and choosing by element type.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "kernels/cuda/context.h"
#include "kernels/cuda/numbers.cuh"

namespace rlx::cuda {

inline constexpr int kBlockThreads = 256;

struct Grid {
  int64_t blocks = 1;
  int threads = kBlockThreads;
  size_t sharedBytes = 0;
};

/// A thread for each item.
inline Grid gridFor(int64_t items) {
  return {divideRoundingUp(items, kBlockThreads)};
}

template <typename... Parameters, typename... Arguments>
void launch(const Context& context, Grid grid, void (*kernel)(Parameters...),
            const Arguments&... arguments) {
  if (grid.blocks == 0) return;
  // CUDA refuses a grid of this size, where a wrapped one would do a part of the work.
  const auto blocks = static_cast<unsigned>(std::min<int64_t>(grid.blocks, UINT32_MAX));
  kernel<<<blocks, grid.threads, grid.sharedBytes, context.stream>>>(arguments...);
}

inline int64_t powerOfTwoFrom(int64_t least) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(least)));
}

/// Each of these calls `body(T{})` for the type that holds such elements.
template <typename Body>
void withFloatType(ElementType type, const Body& body) {
  switch (type) {
    case ElementType::Float16: return body(Half{});
    case ElementType::Bfloat16: return body(Bfloat16{});
    case ElementType::Float64: return body(double{});
    default: return body(float{});
  }
}

template <typename Body>
void withNumberType(ElementType type, const Body& body) {
  switch (type) {
    case ElementType::Bool:
    case ElementType::Uint8: return body(uint8_t{});
    case ElementType::Int32: return body(int32_t{});
    case ElementType::Int64: return body(Index{});
    default: return withFloatType(type, body);
  }
}

template <typename Body>
void withTypeOfSize(int bytes, const Body& body) {
  switch (bytes) {
    case 1: return body(uint8_t{});
    case 2: return body(uint16_t{});
    case 4: return body(uint32_t{});
    case 8: return body(uint64_t{});
    default: return body(uint4{});
  }
}

/// For a kernel that touches an element so seldom that a form for each type would not pay. The type
/// is one that withNumberType knows.
template <typename T>
__device__ void storeAs(ElementType type, void* target, Index offset, T value) {
  const auto store = [&](auto element) {
    static_cast<decltype(element)*>(target)[offset] = convert<decltype(element)>(value);
  };
  switch (type) {
    case ElementType::Bool: return store(bool{});
    case ElementType::Uint8: return store(uint8_t{});
    case ElementType::Int32: return store(int32_t{});
    case ElementType::Int64: return store(Index{});
    case ElementType::Float16: return store(Half{});
    case ElementType::Bfloat16: return store(Bfloat16{});
    case ElementType::Float64: return store(double{});
    default: return store(float{});
  }
}

/// For any float type.
template <typename T>
__device__ T loadFloatAs(ElementType type, const void* source, Index offset) {
  switch (type) {
    case ElementType::Float16: return widen(static_cast<const Half*>(source)[offset]);
    case ElementType::Bfloat16: return widen(static_cast<const Bfloat16*>(source)[offset]);
    case ElementType::Float64: return static_cast<T>(static_cast<const double*>(source)[offset]);
    default: return static_cast<const float*>(source)[offset];
  }
}

/// The value of the lane whose number differs by `mask`, for any type of whole words.
template <typename T>
__device__ T exchange(T value, int mask) {
  unsigned words[sizeof(T) / sizeof(unsigned)];
  memcpy(words, &value, sizeof value);
  for (unsigned& word : words) word = __shfl_xor_sync(kWholeWarp, word, mask);
  memcpy(&value, words, sizeof value);
  return value;
}

/// Combines the values of the lanes whose numbers differ only in the bits from `first` up to but
/// not including `end`, both powers of two. Each of them gets the result.
template <typename T, typename Combine>
__device__ T combineLanes(T value, const Combine& combine, int first = 1, int end = kWarpThreads) {
  for (int mask = first; mask < end; mask *= 2) value = combine(value, exchange(value, mask));
  return value;
}

/// Combines each lane's value with those of the lanes before it.
template <typename T, typename Combine>
__device__ T scanLanes(T value, const Combine& combine) {
#pragma unroll
  for (int distance = 1; distance < kWarpThreads; distance *= 2) {
    const T earlier = __shfl_up_sync(kWholeWarp, value, distance);
    if (threadIdx.x % kWarpThreads >= distance) value = combine(earlier, value);
  }
  return value;
}

struct Sum {
  template <typename T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

struct Greatest {
  template <typename T>
  __device__ T operator()(T a, T b) const {
    return maximum(a, b);
  }
};

}  // namespace rlx::cuda
