#pragma once

#include "compiler/compile.h"
#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// Folds a constant scale and shift after a convolution or matmul into its weights and bias.
Graph foldScaleAndShift(Graph graph, const CompileOptions& options);

}  // namespace rlx::compiler
