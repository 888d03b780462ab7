#include "runtime/cuda/errors.h"

#include "runtime/system/error.h"

namespace rlx::runtime {

void check(cudaError_t result, const char* doing) {
  if (result == cudaSuccess) return;
  // Otherwise the next launch would be blamed for it.
  static_cast<void>(cudaGetLastError());
  switch (result) {
    case cudaErrorMemoryAllocation:
      fail(RLX_OUT_OF_MEMORY, "the CUDA device ran out of memory while %s", doing);
    case cudaErrorInsufficientDriver:
    case cudaErrorStubLibrary:
      fail(RLX_UNAVAILABLE,
           "the plan is for CUDA, but there is no NVIDIA driver for CUDA %d\n"
           "  install one, or compile the model with --target cpu",
           CUDART_VERSION / 1000);
    case cudaErrorNoDevice:
      fail(RLX_UNAVAILABLE,
           "the plan is for CUDA, but no CUDA device is visible\n"
           "  check CUDA_VISIBLE_DEVICES, or compile the model with --target cpu");
    case cudaErrorNoKernelImageForDevice:
      fail(RLX_UNAVAILABLE,
           "the CUDA module has no code for this device's architecture\n"
           "  build it with that architecture in RLX_CUDA_CODES");
    case cudaErrorUnsupportedPtxVersion:
      fail(RLX_UNAVAILABLE,
           "the NVIDIA driver is older than the toolkit that made the PTX, while %s\n"
           "  update it, or give this GPU machine code: by --cuda-arch for a plan, by "
           "RLX_CUDA_CODES "
           "for the CUDA module, or as a cubin for a model's own kernel",
           doing);
    default: fail(RLX_RUN_FAILED, "CUDA failed while %s: %s", doing, cudaGetErrorString(result));
  }
}

}  // namespace rlx::runtime
