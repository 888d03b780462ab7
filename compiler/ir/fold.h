#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/builder.h"

namespace rlx::compiler {

/// The results of a pure primitive as constants or Dims, if its operands allow that and they would
/// not be much larger than the operands. What would fail is left to fail in the run that reaches
/// it.
std::optional<Values> fold(Builder& b, const Op& op, const Values& operands, const Types& results);

/// Runs one primitive on the runtime's baseline kernels, so that results don't depend on the host.
/// An absent operand is empty. The result is empty where the run fails.
std::optional<std::vector<Tensor>> evaluate(const Op& op,
                                            const std::vector<std::optional<Tensor>>& operands,
                                            const std::shared_ptr<DimContext>& dims);

}  // namespace rlx::compiler
