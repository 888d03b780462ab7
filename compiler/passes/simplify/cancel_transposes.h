#pragma once

#include "compiler/compile.h"
#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// Turns a transpose, a reshape and a transpose that together move no element into one reshape.
/// Models pass between images and token sequences this way. It runs before transposes are sunk,
/// which would carry the second one away through the whole sequence model.
Graph cancelTransposes(Graph graph, const CompileOptions& options);

}  // namespace rlx::compiler
