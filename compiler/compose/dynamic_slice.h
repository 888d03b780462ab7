// Blocks at starts that are known only at run time. The starts are integers, one for each axis, and
// are moved as little as makes the block fit.
#pragma once

#include "compiler/ir/builder.h"

namespace rlx::compiler {

Value dynamicSlice(Builder& b, Value x, Value starts, const Shape& sizes);
Value dynamicUpdateSlice(Builder& b, Value x, Value update, Value starts);

}  // namespace rlx::compiler
