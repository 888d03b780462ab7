// The innermost loops of Reduce. They work on compute types, and on one thread.
#pragma once

#include <cstdint>

#include "kernels/cpu/context.h"
#include "kernels/element_type.h"
#include "kernels/reduction_kinds.h"

namespace rlx::cpu {

/// Element [o, a, i] lies at (o * length + a) * stride + i, and its result at o * width + i.
struct ReduceBlock {
  int64_t outer = 1;
  int64_t length = 1;  ///< Of the reduced axis; positive.
  int64_t width = 1;
  int64_t stride = 1;
};

using ReduceBlockFunction = void (*)(const void* x, void* y, const ReduceBlock& block);

/// The function for this block, and for those at the edge of a tensor that is cut into such.
/// For a Mean, it only sums.
ReduceBlockFunction reduceBlockFunction(Isa isa, Reduction reduction, ElementType computeType,
                                        const ReduceBlock& block);

/// values[i] /= divisor, which is positive.
void divideInPlace(Isa isa, ElementType computeType, void* values, int64_t count, int64_t divisor);

}  // namespace rlx::cpu
