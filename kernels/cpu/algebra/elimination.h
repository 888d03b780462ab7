// Gaussian elimination on one dense matrix. Each row or column is finished in one pass over those
// before it, so that sums stay in registers.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <optional>

#include "kernels/cpu/algebra/rows.h"

namespace rlx::cpu {

/// False unless the matrix whose lower triangle `a` holds is positive definite.
template <typename T>
bool cholesky(Rows<T> rows, int64_t size, const T* a, T* lower) {
  // The transposed factor is built in the upper triangle, where its rows are contiguous.
  for (int64_t step = 0; step < size; ++step) {
    if (rows.mustStop(size)) return false;
    T* row = lower + step * size;
    for (int64_t column = step; column < size; ++column) row[column] = a[column * size + step];
    rows.subtract(row + step, size - step, {lower + step, size, lower + step, size, step});
    if (row[step] <= 0 || !std::isfinite(row[step])) return false;
    row[step] = std::sqrt(row[step]);
    rows.divide(row + step + 1, size - step - 1, row[step]);
  }
  for (int64_t row = 1; row < size; ++row) {
    for (int64_t column = 0; column < row; ++column) {
      lower[row * size + column] = lower[column * size + row];
      lower[column * size + row] = 0;
    }
  }
  return true;
}

/// Crout's method with partial pivoting, in place. `sources` has `height` elements, and `work`
/// min(height, width). Gives the sign of the permutation, or nothing for a singular matrix.
template <typename T>
std::optional<int> lu(Rows<T> rows, int64_t height, int64_t width, T* a, int64_t* sources,
                      T* work) {
  std::iota(sources, sources + height, 0);
  int sign = 1;
  for (int64_t step = 0; step < std::min(height, width); ++step) {
    if (rows.mustStop(std::min(height, width))) return {};
    T* column = a + step;
    for (int64_t row = 0; row < step; ++row) work[row] = column[row * width];
    int64_t best = step;
    for (int64_t row = step; row < height; ++row) {
      T& entry = column[row * width];
      entry -= rows.dot(a + row * width, work, step);
      if (std::fabs(entry) > std::fabs(column[best * width]) || std::isnan(entry)) best = row;
    }
    const T pivot = column[best * width];
    if (pivot == 0) return {};
    T* top = a + step * width;
    if (best != step) {
      std::swap_ranges(top, top + width, a + best * width);
      std::swap(sources[step], sources[best]);
      sign = -sign;
    }
    for (int64_t row = step + 1; row < height; ++row) column[row * width] /= pivot;
    rows.subtract(top + step + 1, width - step - 1, {top, 1, column + 1, width, step});
  }
  return sign;
}

/// Overwrites `a`. The other arrays are as for `lu`.
template <typename T>
T determinant(Rows<T> rows, int64_t size, T* a, int64_t* sources, T* work) {
  const std::optional<int> sign = lu(rows, size, size, a, sources, work);
  if (!sign) return 0;
  double product = *sign;
  for (int64_t step = 0; step < size; ++step) product *= a[step * size + step];
  return static_cast<T>(product);
}

}  // namespace rlx::cpu
