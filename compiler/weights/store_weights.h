#pragma once

#include "compiler/compile.h"
#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// Decides how constants are stored: equal ones once, an embedding table with the matrix that it is
/// tied to, and matrices and tables in the format that `options.weights` asks for. It comes last,
/// since other passes can't see into a BlockedConstant. So under a device's --precision it meets
/// products of half types, and a table that is tied to one is rounded as that one's matrix was.
Graph storeWeights(Graph graph, const CompileOptions& options);

}  // namespace rlx::compiler
