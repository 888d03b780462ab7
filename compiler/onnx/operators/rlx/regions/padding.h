#pragma once

#include "compiler/onnx/graph/node.h"

namespace rlx::compiler {

/// Each list has an entry for each axis.
struct Padding {
  Extents before;  ///< A negative entry removes elements, once the interior has been padded.
  Extents after;
  Extents interior;  ///< Between each two neighbours.

  Dim paddedExtent(int axis, Dim extent) const;
};

/// From the attribute "pads": for each axis the amount before, then for each the amount after.
Padding edgePadding(const OnnxNode& node, int rank);

Value applyPadding(Builder& b, Value x, Value fill, const Padding& padding);

}  // namespace rlx::compiler
