#pragma once

#include <functional>

#include "compiler/stablehlo/call.h"

namespace rlx::compiler::stablehlo {

/// The call's result, for a function that is linear in each of the first two operands. It is given
/// real operands of one type, which is as wide as the operands' and the result's.
Array bilinear(const Call& call, Builder& b, const std::function<Value(Value, Value)>& product);

}  // namespace rlx::compiler::stablehlo
