#pragma once

#include "compiler/compile.h"
#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// Turns matmuls of one input with several constant matrices into one matmul.
Graph mergeProjections(Graph graph, const CompileOptions& options);

}  // namespace rlx::compiler
