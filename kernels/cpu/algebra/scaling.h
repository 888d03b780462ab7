#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>

#include "kernels/cpu/dense/strided/matrix.h"

namespace rlx::cpu {

/// The power of two by which the largest entry is divided to lie in [1, 2), so that no square
/// overflows. Nothing if an entry isn't finite. The rows are dense.
template <typename T>
[[gnu::noinline]] std::optional<T> scaleOf(Matrix<const T> a, bool isLowerOnly) {
  T largest = std::numeric_limits<T>::min();
  for (int64_t row = 0; row < a.rows; ++row) {
    const T* entries = a.at(row);
    for (int64_t column = 0; column < (isLowerOnly ? row + 1 : a.columns); ++column) {
      const T size = std::fabs(entries[column]);
      if (size <= largest) [[likely]]
        continue;
      if (!std::isfinite(size)) return {};
      largest = size;
    }
  }
  return std::ldexp(T{1}, std::ilogb(largest));
}

}  // namespace rlx::cpu
