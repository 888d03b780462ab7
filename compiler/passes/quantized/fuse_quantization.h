#pragma once

#include "compiler/compile.h"
#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// Lets an IntegerProduct quantize its own result, add a residual to that, and read the residual's
/// integers. Every rounding that the graph asks for stays. Biases must be fused already.
Graph fuseQuantization(Graph graph, const CompileOptions& options);

}  // namespace rlx::compiler
