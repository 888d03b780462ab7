// A reduction by any associative function.
#pragma once

#include "compiler/compose/combiner.h"

namespace rlx::compiler {

/// The reduced axes, which may be in any order, are dropped.
Values reduceBy(Builder& b, const Combiner& combiner, const Reduced& inputs, std::vector<int> axes);

}  // namespace rlx::compiler
