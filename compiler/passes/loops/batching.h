// A node applied to many sets of operands at once, which lie along a new first axis.
#pragma once

#include <vector>

#include "compiler/ir/builder.h"

namespace rlx::compiler {

/// Whether `batched` can do it. `hasAxis` says which operands have the new axis; some must.
bool canBatch(const Node& node, const std::vector<bool>& hasAxis);

/// The node's only result, with the new axis.
Value batched(Builder& b, const Node& node, Values operands, const std::vector<bool>& hasAxis);

}  // namespace rlx::compiler
