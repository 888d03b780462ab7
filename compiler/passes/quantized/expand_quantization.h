#pragma once

#include "compiler/ir/rewriter.h"

namespace rlx::compiler {

/// Whether the graph has any of the primitives of ir/ops/quantization.h.
bool hasQuantizationSteps(const Graph& graph);

/// Gives each node of one result the value that `rule` returns for it, unless that is null.
Graph replaceResults(const Graph& graph, Value (*rule)(Rewriter& rewriter, const Node& node));

/// The rule that turns one of them into plain arithmetic.
bool expandStep(Rewriter& rewriter, const Node& node);

}  // namespace rlx::compiler
