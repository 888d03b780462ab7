#pragma once

#include "compiler/compile.h"
#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// Replaces a Gather that takes every position in order by a reshape. PyTorch exports
/// `mask[rows, columns]` so, where both indices are ranges.
Graph dropWholeGathers(Graph graph, const CompileOptions& options);

}  // namespace rlx::compiler
