// How one elementwise step moves into the MatMul or Conv before it.
#pragma once

#include "compiler/ir/builder.h"
#include "kernels/program.h"

namespace rlx::compiler {

/// The float32 MatMul or Conv that gave `value`, perhaps through a reshape that keeps the last
/// axis.
const Node* productBehind(Value value);

// Each of these gives the step's result from a new product, or null where the step doesn't fit.
// `operands[position]` has a product behind it, and the step's result has that operand's shape.

/// A scale, a bias, a residual or a clamp.
Value absorbFunction(Builder& b, Function function, const Values& operands, size_t position);

/// A program with one float32 output that can't fail.
Value absorbProgram(Builder& b, Program program, Values operands, size_t position);

}  // namespace rlx::compiler
