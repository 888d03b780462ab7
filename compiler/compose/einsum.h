// Einstein summation, as a chain of batched matrix products.
#pragma once

#include <string>

#include "compiler/ir/builder.h"

namespace rlx::compiler {

/// `terms` is an equation as numpy.einsum takes it, with a term for each of at least one input.
Value einsum(Builder& b, const std::string& terms, const Values& inputs);

}  // namespace rlx::compiler
