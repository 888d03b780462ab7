// Moves the elementwise work that follows a convolution or matmul into it, where that is the
// product's only user.
#pragma once

#include "compiler/compile.h"
#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// Folds constant scales into the weights, and takes in biases, residuals and clamps. It sees
/// single functions, so it runs before elementwise fusion.
Graph fuseEpilogues(Graph graph, const CompileOptions& options);

/// Takes in whole programs, after elementwise fusion.
Graph fuseEpiloguePrograms(Graph graph, const CompileOptions& options);

}  // namespace rlx::compiler
