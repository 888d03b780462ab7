#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/blocked/layout.h"
#include "kernels/cpu/context.h"

namespace rlx::cpu {

/// y[k] = matrix[k, column], for a column of the matrix, in any format.
void readColumn(Isa isa, const BlockedLayout& layout, const std::byte* matrix, int64_t column,
                float* y);

}  // namespace rlx::cpu
