#pragma once

#include <cstdint>

#include "kernels/cpu/context.h"

namespace rlx::cpu {

/// An epilogue's clamp alone, in place. A NaN passes it.
void clampAll(Isa isa, float* values, int64_t count, float lowest, float highest);

}  // namespace rlx::cpu
