#pragma once

#include "compiler/compile.h"
#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// Runs the passes in their order: all of them, or without `options.optimize` those that lowering
/// needs.
Graph runPasses(Graph graph, const CompileOptions& options);

}  // namespace rlx::compiler
