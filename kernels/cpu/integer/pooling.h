#pragma once

#include <cstdint>

#include "kernels/cpu/dense/pooling.h"

namespace rlx::cpu::integer {

/// Max pooling of 8-bit integers. A window wholly in the padding gives the lowest one.
void poolMaxima(const Context& context, const PoolingShape& shape, bool isSigned, const uint8_t* x,
                uint8_t* y);

}  // namespace rlx::cpu::integer
