#pragma once

#include "compiler/ir/ops/elementwise.h"

namespace rlx::compiler {

/// The function applied symbolically, where its operands are tensors of Dims and it has a form in
/// Dims. Otherwise null. That no result wraps around in its element type becomes a requirement.
Value applyToDims(Builder& b, const Elementwise& op, const Values& operands, const Type& result);

/// The condition of that requirement for int32.
Dim fitsInt32(Dim value);

}  // namespace rlx::compiler
