// What gathers and scatters share: the two ways in which indices address a tensor.
#pragma once

#include <optional>

#include "kernels/shape.h"

namespace rlx::cpu {

/// An index outside [-bound, bound). Those inside that are negative count from the end.
struct BadIndex {
  int64_t index;
  int64_t bound;
};

/// Holds the first bad index in row-major order. Nothing has been written then.
using IndexFault = std::optional<BadIndex>;

/// Dense tensors, in which tuples of indices pick whole slices:
///
///   indexed[outer, bounds..., inner]   indices[positions, depth]   slices[outer, positions, inner]
struct SliceIndexing {
  int64_t outer = 1;
  int depth = 1;
  AxisArray bounds{};
  int64_t positions = 0;
  int64_t inner = 1;
  bool isBatched = false;  ///< The indices too have a leading axis of extent `outer`.
  ElementType element = ElementType::Float32;
  ElementType indexType = ElementType::Int64;  ///< Or Int32.
};

/// Strided tensors of one rank, in which each index replaces its own coordinate on one axis:
///
///   elements[i..., j, k...] belongs to indexed[i..., indices[i..., j, k...], k...]
struct ElementIndexing {
  int rank = 1;
  AxisArray
      extents{};  ///< Of the indices and the elements. Off `axis`, none exceeds the indexed one.
  int axis = 0;
  int64_t bound = 0;  ///< The indexed tensor's extent on `axis`.
  AxisArray indexedStrides{};
  AxisArray indexStrides{};
  AxisArray elementStrides{};
  ElementType element = ElementType::Float32;
  ElementType indexType = ElementType::Int64;  ///< Or Int32.
};

}  // namespace rlx::cpu
