#pragma once

#include "compiler/onnx/registry.h"

namespace rlx::compiler {

/// The float32 product of two tensors that are each given as {8-bit integers, scale, zero point}.
/// The zero points and the bias may be null.
Value realProduct(Builder& b, const Values& left, const Values& right, Value bias = {});

/// The operators that compute on 8-bit integers. They are part of quantizationOperators().
OperatorTable quantizedArithmeticOperators();

}  // namespace rlx::compiler
