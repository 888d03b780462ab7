#pragma once

#include "kernels/cuda/context.h"

namespace rlx::cuda {

/// The state of a conditional WHILE node of a graph.
struct WhileLoop {
  cudaGraphConditionalHandle handle;
  const std::byte* condition;  ///< One bool; null for a counted loop.
  int64_t* trip;
  int64_t maxTrips;
};

/// Numbers the next trip, which may be the first, and tells the node whether to make it.
void decideTrip(const Context& context, WhileLoop loop, bool isFirst);

}  // namespace rlx::cuda
