#pragma once

#include "compiler/ir/graph.h"
#include "compiler/target.h"

namespace rlx::compiler {

/// Whether the node is lowered for a device: the target is one, and no loop around the node was
/// sent to the host.
bool isForDevice(const Node& node, const Target& target);

/// Whether an Attention's mask has the form that `orderMasks` gives, which a device takes unstored.
bool hasOrderedMask(const Node& node);

}  // namespace rlx::compiler
