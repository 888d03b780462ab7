// Chooses the codes for the weights of one column in one block.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "kernels/cpu/blocked/layout.h"

namespace rlx::compiler {

/// Stands for the weights (code - zero) * scale.
struct CodeBlock {
  float scale = 0;
  float zero = 0;
  std::array<uint8_t, cpu::kMaxCodeBlockDepth> codes{};
};

// The values are finite. Scales and zeros are exact in bfloat16.

/// With the middle code as the zero. The scale may be negative, and is chosen for the least sum of
/// squared errors, each times its value's importance.
CodeBlock roundAroundMiddle(std::span<const float> values, std::span<const float> importance,
                            int bits);
/// With the scale and zero fitted by least squares.
CodeBlock roundToInt4(std::span<const float> values);

}  // namespace rlx::compiler
