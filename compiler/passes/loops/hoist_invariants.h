#pragma once

#include "compiler/compile.h"
#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// Moves the work that is the same on every trip out of loops.
Graph hoistInvariants(Graph graph, const CompileOptions& options);

}  // namespace rlx::compiler
