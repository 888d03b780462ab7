// Decision trees as ONNX describes them, checked and made a primitive.
#pragma once

#include "compiler/ir/ops/trees.h"

namespace rlx::compiler {

/// x[rows, features] of any number type -> float64[rows, targets]. A target without votes scores 0.
/// Throws CompileError for a cycle, or for a feature or target that is out of range.
Value scoreTrees(Builder& b, Value x, ForestSpec forest, Reduction reduction, int64_t targets);

}  // namespace rlx::compiler
