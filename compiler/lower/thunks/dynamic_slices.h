#pragma once

#include "compiler/lower/lowering.h"

namespace rlx::compiler {

/// Where the update of an UpdateSlice or a DynamicUpdateSlice lies. One that is a view of its own
/// target, as in `x[0] = x[1]`, is copied first, so that the target need not be.
View updateApartFromTarget(const Node& node, Lowering& lowering);

}  // namespace rlx::compiler
