#pragma once

#include "compiler/compile.h"
#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// Turns the matmuls that project one input onto heads, each with constant weights, into one.
Graph mergeProjections(Graph graph, const CompileOptions& options);

}  // namespace rlx::compiler
