#pragma once

#include "compiler/compile.h"
#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// Unrolls short counted loops where that lets something be folded, packed or fused. A trip costs
/// only nanoseconds, so nothing else is gained by it.
Graph unrollLoops(Graph graph, const CompileOptions& options);

}  // namespace rlx::compiler
