#pragma once

#include "compiler/ir/ops/control.h"
#include "compiler/lower/lowering.h"

namespace rlx::compiler {

void lowerLoop(const Node& node, const Loop& op, Lowering& lowering);

/// Emits the thunk that gives each of `symbols` among the extents of `declared` the matching extent
/// of `actual`. It emits nothing where there is none.
void defineExtents(Lowering& lowering, const Shape& symbols, const Types& declared,
                   const Types& actual);

}  // namespace rlx::compiler
