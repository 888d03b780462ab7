#pragma once

#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// The Evaluator of every graph. It runs on the runtime's baseline kernels, so that results don't
/// depend on the host.
std::optional<std::vector<Tensor>> evaluate(const Op& op,
                                            const std::vector<std::optional<Tensor>>& operands,
                                            const std::shared_ptr<DimContext>& dims);

}  // namespace rlx::compiler
