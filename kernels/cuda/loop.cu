#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/loop.h"

namespace rlx::cuda {
namespace {

__global__ void decide(WhileLoop loop, bool isFirst, const volatile Status* status) {
  const int64_t trip = *loop.trip += isFirst ? 0 : 1;
  const bool mustStop = (trip + 1) % loop.tripsPerPoll == 0 &&
                        (status->mustStop != 0 || status->fault != Fault::None);
  const bool holds = loop.condition == nullptr || *loop.condition != std::byte{0};
  cudaGraphSetConditional(loop.handle, holds && trip < loop.maxTrips && !mustStop ? 1 : 0);
}

}  // namespace

void decideTrip(const Context& context, WhileLoop loop, bool isFirst) {
  launch(context, {1, 1}, decide, loop, isFirst, context.reporter.status);
}

}  // namespace rlx::cuda
