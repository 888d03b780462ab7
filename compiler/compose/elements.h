// Single elements of small tensors. Exporters pack the starts of a block into a vector, which would
// hide what each of them is made of.
#pragma once

#include <cstdint>

#include "compiler/ir/builder.h"

namespace rlx::compiler {

/// The element at a row-major position of a tensor of constant shape, with rank 0. Where x was
/// joined, rearranged or computed elementwise, it is made from the elements that went into it.
Value elementAt(Builder& b, Value x, int64_t position);

/// All of them.
Values elementsOf(Builder& b, Value x);

}  // namespace rlx::compiler
