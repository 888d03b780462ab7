#pragma once

#include "compiler/compile.h"
#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// Moves the elementwise work that follows a convolution or matmul into its epilogue.
Graph fuseEpilogues(Graph graph, const CompileOptions& options);

}  // namespace rlx::compiler
