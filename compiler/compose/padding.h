// Padding at the edges and between elements.
#pragma once

#include "compiler/ir/builder.h"

namespace rlx::compiler {

/// Each list has an entry for each axis.
struct Padding {
  Extents before;  ///< A negative entry removes elements, once the interior has been padded.
  Extents after;
  Extents interior;  ///< Between each two neighbours.

  Dim paddedExtent(int axis, Dim extent) const;
};

Value applyPadding(Builder& b, Value x, Value fill, const Padding& padding);

}  // namespace rlx::compiler
