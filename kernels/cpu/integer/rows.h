// Lays the window of each output pixel out as one row of a matrix.
#pragma once

#include <cstdint>

#include "kernels/cpu/context.h"
#include "kernels/cpu/dense/convolution_shape.h"

namespace rlx::cpu::integer {

/// Dense channels-last images of 8-bit integers.
struct Images {
  const uint8_t* data = nullptr;
  int64_t bytes = 0;
  uint8_t zero = 0;  ///< As it is stored. It fills the padding.
  bool isSigned = false;
};

/// Rows of unsigned bytes: a signed one has its top bit flipped.
struct Rows {
  uint8_t* data = nullptr;
  int64_t stride = 0;       ///< At least kRowAlignment more than a row's length.
  int32_t* sums = nullptr;  ///< Of each row, unless it is null.
};

/// Writes a row of [taps, group inputs] for each of `pixels`, and kRowAlignment zeros after it.
void gatherRows(Isa isa, const Window& window, const FilterShape& filter, const Images& images,
                int64_t group, IndexRange pixels, const Rows& rows);

}  // namespace rlx::cpu::integer
