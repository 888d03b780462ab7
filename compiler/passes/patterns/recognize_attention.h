#pragma once

#include "compiler/compile.h"
#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// Replaces scaled, masked softmax attention with the Attention primitive.
Graph recognizeAttention(Graph graph, const CompileOptions& options);

}  // namespace rlx::compiler
