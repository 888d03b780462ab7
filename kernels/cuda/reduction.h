// Kernels that combine the elements of dense tensors along an axis. Each computes what its namesake
// in kernels/cpu/reduction does, in an order that depends on the shape alone.
#pragma once

#include "kernels/cuda/context.h"
#include "kernels/reduction_kinds.h"

namespace rlx::cuda {

/// Enough for any of the kernels here.
int64_t axisScratchBytes(AxisShape shape);

/// For floats of 16 bits or more, int32, int64, uint8 and bool. `resultType` is `type` or its
/// compute type. Few long lines are cut into parts, which a second launch combines.
void reduce(const Context& context, Reduction reduction, ElementType type, ElementType resultType,
            AxisShape shape, const void* x, void* y);

struct CumulativeOptions {
  Reduction reduction = Reduction::Sum;
  bool exclusive = false;
  bool reverse = false;
};

/// For the types of `reduce` but bool. y may be x.
void accumulate(const Context& context, CumulativeOptions options, ElementType type,
                AxisShape shape, const void* x, void* y);

/// For floats of 16 bits or more. y may be x.
void softmax(const Context& context, bool logarithm, ElementType type, AxisShape shape,
             const void* x, void* y);

struct NormOperands {
  const void* x;
  const void* scale;  ///< These two may be null.
  const void* bias;
  void* y;  ///< It may be x.
  bool subtractsMean;
  double epsilon;
};

/// Over rows, so `shape.inner` is 1. For floats of 16 bits or more.
void normalize(const Context& context, ElementType type, AxisShape shape, NormOperands operands);

}  // namespace rlx::cuda
