#pragma once

#include <cstdint>

#include "kernels/cpu/context.h"
#include "kernels/quantization.h"

namespace rlx::cpu::integer {

/// ONNX's DynamicQuantizeLinear, with a scale of 1 for a tensor of zeros. The scale is NaN where
/// x is not all finite.
Quantization quantizeDynamically(const Context& context, const float* x, int64_t count, uint8_t* y);

}  // namespace rlx::cpu::integer
