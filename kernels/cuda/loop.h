#pragma once

#include "kernels/cuda/context.h"

namespace rlx::cuda {

/// The state of a conditional WHILE node of a graph.
struct WhileLoop {
  cudaGraphConditionalHandle handle;
  const std::byte* condition;  ///< One bool; null for a counted loop.
  int64_t* trip;
  int64_t maxTrips;
  /// How often it looks for a fault or a request to stop, which crosses the bus.
  int64_t tripsPerPoll = 1;
};

/// Tells the node whether to make the next trip, and numbers it. The first has its number already.
void decideTrip(const Context& context, WhileLoop loop, bool isFirst);

}  // namespace rlx::cuda
