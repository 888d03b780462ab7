// The float types narrower than float32, one element at a time.
#pragma once

#include "kernels/cpu/elementwise/convert.h"

namespace rlx::cpu {

double decodeSmallFloat(ElementType type, uint32_t bits);

/// Rounds as `convert` describes.
uint32_t encodeSmallFloat(ElementType type, double value, Overflow overflow);

}  // namespace rlx::cpu
