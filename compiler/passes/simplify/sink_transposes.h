#pragma once

#include "compiler/compile.h"
#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// Moves transposes down through the nodes that commute with them, until they cancel or end as
/// the strides of an operand. This is what keeps a convolutional network channels-last.
Graph sinkTransposes(Graph graph, const CompileOptions& options);

}  // namespace rlx::compiler
