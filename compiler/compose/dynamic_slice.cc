#include "compiler/compose/dynamic_slice.h"

#include "compiler/compose/combiner.h"
#include "compiler/error.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

/// Where a block of `sizes` lies in x: as near to the given starts as it fits.
Shape clampedStarts(Builder& b, Value x, Value given, const Shape& sizes) {
  if (std::ssize(sizes) != x.rank()) {
    fail("a block of shape {} can't lie in {}", shapeText(sizes), x.type().text());
  }
  b.require(isEqual(given.count(), x.rank()), "it has {} starts for {} axes",
            {given.count(), x.rank()});
  Shape starts = readDims(b, reshape(b, asIndices(b, given), {x.rank()}));
  for (int axis = 0; axis < x.rank(); ++axis) {
    b.require(isAtMost(sizes[axis], x.dim(axis)),
              "a block of {} doesn't fit axis {}, whose extent is {}",
              {sizes[axis], axis, x.dim(axis)});
    // The first clamp keeps the most extreme starts from overflowing in the second.
    starts[axis] = minOf(clamp(starts[axis], 0, kMaxExtent), x.dim(axis) - sizes[axis]);
  }
  return starts;
}

}  // namespace

Value dynamicSlice(Builder& b, Value x, Value starts, const Shape& sizes) {
  return b.add(Slice{clampedStarts(b, x, starts, sizes), Shape(x.rank(), 1), sizes}, {x});
}

Value dynamicUpdateSlice(Builder& b, Value x, Value update, Value starts) {
  return updateSlice(b, x, update, clampedStarts(b, x, starts, update.shape()));
}

}  // namespace rlx::compiler
