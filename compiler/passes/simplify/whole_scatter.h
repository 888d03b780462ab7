#pragma once

#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// Whether the node is a scatter that puts each update at its own position, and so gives exactly
/// its updates. PyTorch exports `mask[..., :n] = x` that way, with four indices for each score.
bool scattersEverything(const Node& node);

}  // namespace rlx::compiler
