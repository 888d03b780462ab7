#pragma once

#include <optional>

#include "compiler/ir/builder.h"

namespace rlx::compiler {

/// The results of a pure primitive as constants or Dims, if its operands allow that and they would
/// not be much larger than the operands. What would fail is left to fail in the run that reaches
/// it.
std::optional<Values> fold(Builder& b, const Op& op, const Values& operands, const Types& results);

}  // namespace rlx::compiler
