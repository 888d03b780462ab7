// A trajectory is a stack, so the carries of a loop that is differentiated must keep their shapes.
#pragma once

#include "compiler/gradients/activity.h"

namespace rlx::compiler::gradients {

/// In each active loop, gives a carry whose shape might change the shape that it starts with. One
/// that provably changes is a CompileError; one that turns out to change fails the run.
Graph pinCarries(const Graph& graph, const Targets& targets);

/// Whether `shape` uses a symbol that a node of the region defines.
bool needsRegion(const Shape& shape, const Region& region);

}  // namespace rlx::compiler::gradients
