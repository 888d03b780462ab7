#pragma once

#include "compiler/compile.h"
#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// Assigns buffers, emits thunks and plans the arena. The required passes must have run.
PlanImage lower(const Graph& graph, const CompileOptions& options);

}  // namespace rlx::compiler
