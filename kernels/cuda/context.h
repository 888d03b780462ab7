// What every CUDA kernel is given beside its tensors. The functions in this folder only enqueue;
// their caller checks cudaGetLastError. Pointers are the device's, and aligned to their elements.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>

#include "kernels/cuda/arguments.h"
#include "kernels/shape.h"

namespace rlx::cuda {

struct Context {
  cudaStream_t stream = nullptr;
  /// Aligned to 64, as large as the kernel's scratch function asked for, and of no particular
  /// content.
  std::byte* scratch = nullptr;
  Reporter reporter{};
};

}  // namespace rlx::cuda
