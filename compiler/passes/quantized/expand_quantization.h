#pragma once

#include "compiler/compile.h"
#include "compiler/ir/rewriter.h"

namespace rlx::compiler {

/// Whether the graph has any of the primitives of ir/ops/quantization.h, and the target has integer
/// kernels that could take them in.
bool mayUseIntegerKernels(const Graph& graph, const CompileOptions& options);

/// Gives each node of one result the value that `rule` returns for it, unless that is null.
Graph replaceResults(const Graph& graph, Value (*rule)(Rewriter& rewriter, const Node& node));

/// The rule that turns one of them into plain arithmetic.
bool expandStep(Rewriter& rewriter, const Node& node);

/// Turns all those primitives into plain arithmetic, which lowering needs.
Graph expandQuantization(Graph graph, const CompileOptions& options);

}  // namespace rlx::compiler
