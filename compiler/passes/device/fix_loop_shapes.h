#pragma once

#include "compiler/compile.h"
#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// For a device: makes the growing lengths of a loop data instead of shapes, so that its body has
/// the same sizes and addresses on every trip and can be recorded once. It takes the loops that
/// `appendInPlace` rewrote, and gives a notice for each that it must leave to the host to drive.
Graph fixLoopShapes(Graph graph, const CompileOptions& options);

}  // namespace rlx::compiler
