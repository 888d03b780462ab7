// The iteration space that several strided operands share, and a walk over it.
#pragma once

#include <span>

#include "kernels/shape.h"

namespace rlx::cpu {

/// Rewrites an iteration space into the fewest axes that visit the same elements: axes of extent 1
/// go, the rest are ordered by falling stride in the last operand, and neighbours that every
/// operand walks as one are merged. Returns the new rank, which is at least 1.
int simplifyAxes(int rank, AxisArray& extents, std::span<AxisArray> strides);

/// A position among the first `rank` axes of `extents`, which must outlive it and hold no zero.
class AxisCounter {
 public:
  /// Starts at the `position`-th element in row-major order.
  AxisCounter(int rank, const AxisArray& extents, int64_t position)
      : rank_(rank), extents_(&extents) {
    for (int axis = rank - 1; axis >= 0 && position != 0; --axis) {
      index_[axis] = position % extents[axis];
      position /= extents[axis];
    }
  }

  int64_t index(int axis) const { return index_[axis]; }

  int64_t offset(const AxisArray& strides) const {
    int64_t offset = 0;
    for (int axis = 0; axis < rank_; ++axis) offset += index_[axis] * strides[axis];
    return offset;
  }

  /// Moves on along the last axis, at most to its end, which is the start of the next row.
  void advance(int64_t steps = 1) {
    for (int axis = rank_ - 1; axis >= 0; --axis) {
      index_[axis] += steps;
      if (index_[axis] < (*extents_)[axis]) return;
      index_[axis] = 0;
      steps = 1;
    }
  }

 private:
  int rank_;
  const AxisArray* extents_;
  AxisArray index_{};
};

/// The product of the first `rank` extents.
inline int64_t elementCount(int rank, const AxisArray& extents) {
  int64_t count = 1;
  for (int axis = 0; axis < rank; ++axis) count *= extents[axis];
  return count;
}

}  // namespace rlx::cpu
