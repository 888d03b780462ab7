// An extent's formula can grow with every node that it passes. Beyond a size, a run computes it
// once and the graph goes on with a symbol, so that compiling stays linear and meets no limit.
#pragma once

#include "compiler/ir/builder.h"

namespace rlx::compiler {

/// x, with a symbol for each extent that has become unwieldy.
Value withShortExtents(Builder& b, Value x);

/// As `concat`, for any number of parts of unrelated lengths. `axis` counts from the front.
Value concatMany(Builder& b, const Values& parts, int axis);

}  // namespace rlx::compiler
