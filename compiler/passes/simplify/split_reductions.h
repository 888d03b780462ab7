#pragma once

#include "compiler/compile.h"
#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// Turns each reduction into a chain of reductions over adjacent axes, which lowering needs.
Graph splitReductions(Graph graph, const CompileOptions& options);

}  // namespace rlx::compiler
