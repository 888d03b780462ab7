#include "compiler/compose/padding.h"

#include <algorithm>

#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

Dim spreadExtent(Dim extent, int64_t gap) {
  return extent + maxOf(extent - 1, 0) * gap;
}

/// Each element gets its gap behind it, along a new axis; the last gap is then cut off.
Value spreadAxis(Builder& b, Value x, Value fill, int axis, int64_t gap) {
  if (gap == 0) return x;
  Shape after(x.rank() + 1, 0);
  after[axis + 1] = gap;
  const Value cells = pad(b, unsqueeze(b, x, axis + 1), fill, Shape(x.rank() + 1, 0), after);
  Shape shape = x.shape();
  shape[axis] = shape[axis] * (gap + 1);
  return sliceAxis(b, reshape(b, cells, shape), axis, 0, spreadExtent(x.dim(axis), gap));
}

}  // namespace

Dim Padding::paddedExtent(int axis, Dim extent) const {
  return spreadExtent(extent, interior[axis]) + before[axis] + after[axis];
}

Value applyPadding(Builder& b, Value x, Value fill, const Padding& padding) {
  TypeRule::requireElement(fill, x.element());
  Shape before;
  Shape after;
  Slice kept{.steps = Shape(x.rank(), 1)};
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim extent = padding.paddedExtent(axis, x.dim(axis));
    b.require(isAtMost(0, extent), "the pads leave axis {} an extent of {}", {axis, extent});
    before.emplace_back(std::max<int64_t>(padding.before[axis], 0));
    after.emplace_back(std::max<int64_t>(padding.after[axis], 0));
    kept.starts.push_back(before.back() - padding.before[axis]);
    kept.shape.push_back(maxOf(extent, 0));
    x = spreadAxis(b, x, fill, axis, padding.interior[axis]);
  }
  return b.add(kept, {pad(b, x, fill, before, after)});
}

}  // namespace rlx::compiler
