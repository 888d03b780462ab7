#pragma once

#include <optional>

#include "compiler/ir/builder.h"
#include "kernels/program.h"

namespace rlx::compiler {

/// A mask as Attention takes it.
struct MaskOperands {
  std::optional<Program> program;
  Values inputs;
};

/// Turns the elementwise steps that make a float32 mask of rank 4 into a program, as far back as
/// they span both queries and keys. So a mask made of positions and padding is never stored.
/// It sees through slices, transposes and broadcasts, and stops at Concat, Pad, Gather or a
/// scatter.
MaskOperands inlineMask(Builder& b, Value mask);

}  // namespace rlx::compiler
