// Numbers that a model gives where one element or an extent is wanted.
#pragma once

#include <string_view>

#include "compiler/ir/builder.h"

namespace rlx::compiler {

/// A value with one element, at rank 0. `what` is what errors call it.
Value asScalar(Builder& b, Value value, std::string_view what);

/// Whether it depends on the elements of a tensor, rather than only on extents.
bool isReadAtRunTime(Dim dim);
/// Requires `dim` not to be negative, and gives it the range of an extent.
Dim asExtent(Builder& b, Dim dim);

}  // namespace rlx::compiler
