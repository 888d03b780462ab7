// What a rewrite must know of a float constant before it moves or changes it.
#pragma once

#include <limits>

#include "compiler/ir/tensor.h"

namespace rlx::compiler {

struct Magnitudes {
  float least = std::numeric_limits<float>::infinity();  ///< Zeros and subnormals aside.
  float greatest = 0;                                    ///< Infinite if there is a NaN.
};

/// Of a float32 tensor.
Magnitudes magnitudesOf(const Tensor& tensor);

/// Whether float16 holds every number of a float32 tensor.
bool isExactInFloat16(const Tensor& tensor);

/// Whether a CPU plan stores this float32 matrix as float16 unasked.
bool isStoredAsFloat16(const Tensor& matrix);

}  // namespace rlx::compiler
