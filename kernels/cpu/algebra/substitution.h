#pragma once

#include <cstdint>

#include "kernels/cpu/algebra/rows.h"

namespace rlx::cpu {

/// One triangle of a square matrix with any strides.
template <typename T>
struct Triangle {
  Matrix<const T> a;
  bool isLower = true;
  bool hasUnitDiagonal = false;  ///< Then the diagonal isn't read.

  Triangle part(int64_t first, int64_t size) const {
    return {a.block(first, first, size, size), isLower, hasUnitDiagonal};
  }
};

/// Where a recursion cuts `size`, which is over `unit`: near the middle, at a multiple of `unit`.
constexpr int64_t firstHalfOf(int64_t size, int64_t unit) {
  return (size + unit) / (2 * unit) * unit;
}

/// Replaces x, which has dense rows, by inverse(triangle) x. For float and double.
template <typename T>
void substitute(Rows<T> rows, const Triangle<T>& triangle, Matrix<T> x);

}  // namespace rlx::cpu
