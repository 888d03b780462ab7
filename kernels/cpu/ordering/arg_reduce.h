#pragma once

#include <cstdint>

#include "kernels/cpu/context.h"
#include "kernels/element_type.h"
#include "kernels/shape.h"

namespace rlx::cpu {

struct ArgReduceOptions {
  bool greatest = true;
  bool lastIndex = false;  ///< Which of equal values is taken.
};

/// y[o, i] = the a at which x[o, a, i] is greatest, or least. As in NumPy, a NaN beats every number
/// either way. `type` must be orderable (see keys.h), and the axis not empty. Needs no scratch.
void argReduce(const Context& context, ArgReduceOptions options, ElementType type, AxisShape shape,
               const void* x, int64_t* y);

}  // namespace rlx::cpu
