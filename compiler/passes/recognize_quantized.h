#pragma once

#include "compiler/compile.h"
#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// Moves matmuls and convolutions of dequantized operands onto integer primitives.
Graph recognizeQuantized(Graph graph, const CompileOptions& options);

}  // namespace rlx::compiler
