#include "kernels/cuda/blocked.h"
#include "kernels/cuda/blocked_kernels.cuh"
#include "kernels/cuda/launch.cuh"

namespace rlx::cuda {
namespace {

template <typename Kernel>
__global__ __launch_bounds__(kBlockedThreads,
                             2) void runBlock(const __grid_constant__ Kernel kernel) {
  if constexpr (SharesMemory<Kernel>) {
    __shared__ typename Kernel::Shared shared;
    kernel.work(blockIdx.x, threadIdx.x, shared);
    __syncthreads();
    kernel.finish(blockIdx.x, threadIdx.x, shared);
  } else {
    kernel.work(blockIdx.x, threadIdx.x);
  }
}

struct Launcher {
  const Context& context;

  template <typename Kernel>
  void operator()(int64_t blocks, const Kernel& kernel) const {
    launch(context, {blocks, kBlockedThreads}, runBlock<Kernel>, kernel);
  }
};

}  // namespace

void multiplyBlocked(const Context& context, const BlockedMatrix& matrix,
                     const BlockedProduct& product) {
  startProduct(Launcher{context}, matrix, product);
}

void expandBlocked(const Context& context, const BlockedMatrix& matrix, ElementType type,
                   void* target) {
  startExpansion(Launcher{context}, matrix, type, target);
}

void gatherColumns(const Context& context, const BlockedMatrix& matrix, const int64_t* indices,
                   int64_t count, float* y) {
  startGather(Launcher{context}, context.reporter, matrix, indices, count, y);
}

}  // namespace rlx::cuda
