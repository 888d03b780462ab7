// A reduction by any associative function.
#pragma once

#include "compiler/compose/combiner.h"
#include "kernels/reduction_kinds.h"

namespace rlx::compiler {

/// The reduction that combines as `mode` does, which is not Replace.
Reduction reductionOf(ScatterMode mode);

/// The reduced axes, which may be in any order, are dropped.
Values reduceBy(Builder& b, const Combiner& combiner, const Reduced& inputs, std::vector<int> axes);

}  // namespace rlx::compiler
