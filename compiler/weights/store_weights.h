#pragma once

#include "compiler/ir/graph.h"
#include "compiler/reporter.h"
#include "compiler/target.h"
#include "compiler/weights/weight_format.h"

namespace rlx::compiler {

/// Decides how constants are stored: equal ones once, an embedding table with the matrix that it is
/// tied to, and matrices and tables in `format`. It comes last,
/// since other passes can't see into a BlockedConstant. So under a device's --precision it meets
/// products of half types, and a table that is tied to one is rounded as that one's matrix was.
Graph storeWeights(Graph graph, WeightFormat format, const Target& target, bool optimizes,
                   const Notice& notice);

}  // namespace rlx::compiler
