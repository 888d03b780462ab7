// Passes that join nodes, so that one thunk does their work.
#pragma once

#include "compiler/ir/graph.h"
#include "compiler/target.h"

namespace rlx::compiler {

/// Moves the elementwise work that follows a convolution or matmul into it, where that is the
/// product's only user: constant scales into the weights, and biases, residuals and clamps. It sees
/// single functions, so it runs before elementwise fusion.
Graph fuseEpilogues(Graph graph);

/// Merges elementwise nodes of one shape into programs that make one pass over memory.
Graph fuseElementwise(Graph graph);

/// As `fuseEpilogues`, for whole programs. A GPU's libraries can't run those inside a product.
Graph fuseEpiloguePrograms(Graph graph);

/// Makes a ConvChain of convolutions with few weights and large images, such as the expansion, the
/// depthwise filter and the projection of a MobileNet's block.
Graph chainConvolutions(Graph graph);

/// Makes a Group of what should be one function of machine code: elementwise work, views and
/// gathers with the reductions around them, and in a loop that can't be one itself, runs of small
/// nodes.
Graph formGroups(Graph graph, NativeCoverage coverage);

}  // namespace rlx::compiler
