#pragma once

#include "compiler/compile.h"
#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// Whether the graph has any of the primitives of ir/ops/quantization.h.
bool hasQuantizationSteps(const Graph& graph);

/// Turns those primitives into plain arithmetic, which lowering needs.
Graph expandQuantization(Graph graph, const CompileOptions& options);

}  // namespace rlx::compiler
