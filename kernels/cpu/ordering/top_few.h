// Top-k for a small k over many float32 lines. Each lane takes one line, and inserts its elements
// into a sorted list without a branch.
#pragma once

#include <cstdint>

#include "kernels/cpu/context.h"
#include "kernels/shape.h"

namespace rlx::cpu {

struct TopFew {
  AxisShape shape;
  int64_t k;
  bool descending;

  /// Whether this method applies, and beats taking the lines one at a time.
  bool pays() const;
  /// As TopK::run, for the lines from `begin` to `end`, numbered o * inner + i.
  void run(Isa isa, const float* x, float* values, int64_t* indices, int64_t begin,
           int64_t end) const;
};

}  // namespace rlx::cpu
