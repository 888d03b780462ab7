#pragma once

#include "compiler/onnx/registry.h"

namespace rlx::compiler {

/// The operators that compute on 8-bit integers. They are part of quantizationOperators().
OperatorTable quantizedArithmeticOperators();

}  // namespace rlx::compiler
