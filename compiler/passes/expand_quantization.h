#pragma once

#include "compiler/compile.h"
#include "compiler/passes/rewriter.h"

namespace rlx::compiler {

/// Whether the graph has any of the primitives of ir/ops/quantization.h.
bool hasQuantizationSteps(const Graph& graph);

/// The rule that turns one of them into plain arithmetic.
bool expandStep(Rewriter& rewriter, const Node& node);

/// Turns all those primitives into plain arithmetic, which lowering needs.
Graph expandQuantization(Graph graph, const CompileOptions& options);

}  // namespace rlx::compiler
