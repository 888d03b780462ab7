#pragma once

#include "compiler/ir/builder.h"

namespace rlx::compiler {

/// Consecutive parts of `x` with those extents along `axis`, which they must add up to.
Values splitAxis(Builder& b, Value x, int axis, const Shape& sizes);

}  // namespace rlx::compiler
