#pragma once

#include "compiler/compile.h"
#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// Replaces the spelled-out forms of norms and activations with their primitives.
Graph recognizeFunctions(Graph graph, const CompileOptions& options);

}  // namespace rlx::compiler
