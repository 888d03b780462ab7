#pragma once

#include <array>
#include <cstdint>

#include "kernels/element_type.h"

namespace rlx {

/// Extents, or strides in elements, of up to kMaxRank axes. The rank travels beside it.
using AxisArray = std::array<int64_t, kMaxRank>;

/// A dense tensor seen around one axis: element [o, a, i] lies at (o * axis + a) * inner + i.
struct AxisShape {
  int64_t outer = 1;
  int64_t axis = 1;
  int64_t inner = 1;
};

constexpr int64_t divideRoundingUp(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

constexpr int64_t roundUp(int64_t value, int64_t multiple) {
  return divideRoundingUp(value, multiple) * multiple;
}

}  // namespace rlx
