#pragma once

#include <vector>

#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// For each input, the shape that it starts with. That is its own, unless it is state with no
/// initializer, and has an axis that no visible input names but that the model ties to a size, as
/// it does an unnamed batch. An axis that is tied to nothing keeps its symbol, and starts at its
/// least. Throws where that would leave the state empty for ever.
std::vector<Shape> initialShapes(const Graph& graph);

}  // namespace rlx::compiler
