#pragma once

#include "compiler/compile.h"
#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// Splits a loop whose carries `appendInPlace` could append to, if only it had a modest bound, into
/// rounds that have one. Each round may make twice the trips of the last, and a carry is copied
/// only between rounds.
Graph doubleCapacity(Graph graph, const CompileOptions& options);

}  // namespace rlx::compiler
