#pragma once

#include "compiler/onnx/registry.h"

namespace rlx::compiler {

/// One step of Adagrad, Adam or Momentum, of the domain ai.onnx.preview.training.
OperatorTable optimizerOperators();

}  // namespace rlx::compiler
