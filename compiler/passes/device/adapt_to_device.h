#pragma once

#include "compiler/ir/graph.h"
#include "compiler/target.h"

namespace rlx::compiler {

/// Whether the node is lowered for a device: the target is one, and no loop around the node was
/// sent to the host.
bool isForDevice(const Node& node, const Target& target);

}  // namespace rlx::compiler
