// The transpose of a convolution, built from an ordinary one.
#pragma once

#include "compiler/ir/builder.h"

namespace rlx::compiler {

/// Each list has an entry for each spatial axis. Input position p adds to position
/// p * stride + tap * dilation of a full result, of which `extents` positions from `starts` on are
/// returned. They may reach past its end.
struct TransposedSliding {
  Extents strides;
  Extents dilations;
  Shape starts;
  Shape extents;
};

/// (x [batch, spatial..., channels], weights [channels, outputs / groups, kernel...]), both of a
/// compute type -> [batch, extents..., outputs]. A `bias` [outputs] is added before the phases are
/// interleaved, where it can join the products.
Value convolveTransposed(Builder& b, Value x, Value weights, const TransposedSliding& transposed,
                         int64_t groups, Value bias = {});

/// Puts `step - 1` zeros after each element along an axis.
Value spreadAxis(Builder& b, Value x, int axis, int64_t step);

}  // namespace rlx::compiler
