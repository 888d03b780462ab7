// Copies between any two strided views: slices, broadcasts, reversals and transposes.
#pragma once

#include <cstddef>

#include "kernels/cpu/context.h"
#include "kernels/shape.h"

namespace rlx::cpu {

/// Strides are in elements. The source's may be zero or negative; the target's must give each
/// element a place of its own.
struct CopyShape {
  int rank = 0;
  AxisArray extents{};
  AxisArray sourceStrides{};
  AxisArray targetStrides{};
  int elementSize = 1;  ///< 1, 2, 4 or 8 bytes.
};

/// Two axes of a copy, with strides in elements.
struct CopyPlane {
  int64_t rows = 1;
  int64_t columns = 0;
  int64_t sourceRowStride = 0;
  int64_t sourceColumnStride = 1;
  int64_t targetRowStride = 0;
  int64_t targetColumnStride = 1;
};

using PlaneCopier = void (*)(const CopyPlane& plane, const std::byte* source, std::byte* target);

/// The best single-threaded routine for planes with these strides, whatever their extents.
PlaneCopier choosePlaneCopier(const CopyPlane& plane, int elementSize, Isa isa);

/// target[i...] = source[i...]. The views must not overlap. Needs no scratch, and never allocates.
class StridedCopy {
 public:
  /// Copies nothing.
  StridedCopy() = default;
  StridedCopy(const CopyShape& shape, Isa isa);

  /// The pointers address element [0, ..., 0] of each view.
  void run(const Context& context, const void* source, void* target) const {
    if (tasks_ == 0) {
      copier_(plane_, static_cast<const std::byte*>(source), static_cast<std::byte*>(target));
    } else {
      runTiles(context, static_cast<const std::byte*>(source), static_cast<std::byte*>(target));
    }
  }

 private:
  static void copyNothing(const CopyPlane&, const std::byte*, std::byte*) {}
  int64_t tileCount() const;
  void runTiles(const Context& context, const std::byte* source, std::byte* target) const;

  PlaneCopier copier_ = copyNothing;
  int64_t tasks_ = 0;  ///< 0 when one call of the copier does it all.
  CopyPlane plane_;
  int64_t tileRows_ = 0;
  int64_t tileColumns_ = 0;
  int64_t tilesPerTask_ = 0;
  CopyShape outer_;  ///< The axes outside the plane.
};

}  // namespace rlx::cpu
