#pragma once

#include "compiler/compile.h"
#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// Removes the carries, scanned inputs and stacks that a loop has no use for, and stacks rows
/// before they are reshaped, so that a carry that is also stacked is stored once.
Graph pruneLoops(Graph graph, const CompileOptions& options);

}  // namespace rlx::compiler
