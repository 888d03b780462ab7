// Runs the source of the blocked CUDA kernels on the host, one thread after another. It needs no
// toolkit. What it can't show is what nvcc and a GPU make of that source, and the few functions of
// numbers.cuh that are written in PTX, which it replaces.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "kernels/cpu/elementwise/convert.h"
#include "kernels/cuda/blocked.h"
#include "tests/kernels/blocked/host_numbers.h"
#include "tests/support/kernel_harness.h"

namespace rlx::cuda {

template <typename To, typename From>
To convertOnHost(ElementType from, From source, ElementType to) {
  To result;
  cpu::convert(cpu::Isa::Baseline, from, &source, to, &result, 1);
  return result;
}

template <>
inline float widen(Half x) {
  return convertOnHost<float>(ElementType::Float16, x, ElementType::Float32);
}
template <>
inline Half convert(float source) {
  return convertOnHost<Half>(ElementType::Float32, source, ElementType::Float16);
}
template <>
inline Bfloat16 convert(float source) {
  return convertOnHost<Bfloat16>(ElementType::Float32, source, ElementType::Bfloat16);
}
template <>
inline float maximum(float a, float b) {
  return static_cast<float>(maximum<double>(a, b));
}
template <>
inline float minimum(float a, float b) {
  return static_cast<float>(minimum<double>(a, b));
}

}  // namespace rlx::cuda

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunknown-pragmas"
#include "kernels/cuda/blocked_kernels.cuh"
#pragma GCC diagnostic pop

namespace rlx::testing {

/// Stands for a launch. Shared memory is guarded, and starts as NaN in every block.
struct EmulatedLaunch {
  /// Runs blocks and threads last to first. A kernel without races gives the same bits.
  bool isBackward = false;

  template <typename Kernel>
  void operator()(int64_t blocks, const Kernel& kernel) const {
    forEach(blocks, [&](int64_t block) {
      if constexpr (cuda::SharesMemory<Kernel>) {
        const Guarded<typename Kernel::Shared> shared(1);
        forEach(cuda::kBlockedThreads, [&](int thread) { kernel.work(block, thread, shared[0]); });
        forEach(cuda::kBlockedThreads,
                [&](int thread) { kernel.finish(block, thread, shared[0]); });
      } else {
        forEach(cuda::kBlockedThreads, [&](int thread) { kernel.work(block, thread); });
      }
    });
  }

  template <typename Body>
  void forEach(int64_t count, const Body& body) const {
    for (int64_t index = 0; index < count; ++index) body(isBackward ? count - 1 - index : index);
  }
};

}  // namespace rlx::testing
