#pragma once

#include "compiler/compile.h"
#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// Merges elementwise nodes of one shape into programs that make one pass over memory.
Graph fuseElementwise(Graph graph, const CompileOptions& options);

}  // namespace rlx::compiler
