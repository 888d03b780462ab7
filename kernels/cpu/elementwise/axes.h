// The iteration space that several strided operands share, and a walk over it.
#pragma once

#include <algorithm>
#include <span>

#include "kernels/shape.h"

namespace rlx::cpu {

/// Rewrites an iteration space into the fewest axes that visit the same elements: axes of extent 1
/// go, the rest are ordered by falling stride in the last operand, and neighbours that every
/// operand walks as one are merged. Returns the new rank, which is at least 1.
int simplifyAxes(int rank, AxisArray& extents, std::span<AxisArray> strides);

/// Moves an axis to another position; those in between keep their order.
void moveAxis(int from, int to, AxisArray& extents, std::span<AxisArray> strides);

/// The outer axis along which an operand is dense, if the last axis jumps through it; else -1.
int findTransposedAxis(int rank, const AxisArray& strides);

/// The axis that makes a plane of useful size with the last one. The rank is at least 2.
int chooseRowAxis(int rank, const AxisArray& extents);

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

struct PlaneSize {
  int64_t rows = 1;
  int64_t columns = 1;
};

/// Walks in row-major order over the tiles of a stack of planes. Tiles at an edge are smaller.
class TileCursor {
 public:
  /// Starts at tile number `position`. The first `outerRank` extents are those of the stack.
  TileCursor(int outerRank, const AxisArray& extents, PlaneSize plane, PlaneSize tile,
             int64_t position)
      : plane_(plane),
        tile_(tile),
        outer_(outerRank, extents, position == 0 ? 0 : seek(position)) {}

  PlaneSize size() const {
    return {std::min(tile_.rows, plane_.rows - row_),
            std::min(tile_.columns, plane_.columns - column_)};
  }

  /// Where the tile starts in an operand with these strides.
  int64_t offset(const AxisArray& outerStrides, int64_t rowStride, int64_t columnStride) const {
    return outer_.offset(outerStrides) + row_ * rowStride + column_ * columnStride;
  }

  void advance() {
    column_ += tile_.columns;
    if (column_ < plane_.columns) return;
    column_ = 0;
    row_ += tile_.rows;
    if (row_ < plane_.rows) return;
    row_ = 0;
    outer_.advance();
  }

 private:
  /// Sets the row and the column, and returns the number of the plane.
  int64_t seek(int64_t position) {
    const int64_t across = divideRoundingUp(plane_.columns, tile_.columns);
    const int64_t down = divideRoundingUp(plane_.rows, tile_.rows);
    column_ = position % across * tile_.columns;
    row_ = position / across % down * tile_.rows;
    return position / across / down;
  }

  PlaneSize plane_;
  PlaneSize tile_;
  int64_t row_ = 0;
  int64_t column_ = 0;
  AxisCounter outer_;
};

/// The product of the first `rank` extents.
inline int64_t elementCount(int rank, const AxisArray& extents) {
  int64_t count = 1;
  for (int axis = 0; axis < rank; ++axis) count *= extents[axis];
  return count;
}

}  // namespace rlx::cpu
