#pragma once

#include "compiler/lower/lowering.h"

namespace rlx::compiler {

/// The weights of a MatMul or a Conv that runs on the device, where each output's are dense.
View deviceWeights(const Node& node, Lowering& lowering);

}  // namespace rlx::compiler
