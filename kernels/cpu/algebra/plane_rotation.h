#pragma once

#include <cmath>

#include "kernels/cpu/algebra/rows.h"

namespace rlx::cpu {

/// The rotation that takes (x, y) to (length, 0). Their squares must not overflow.
struct PlaneRotation {
  PlaneRotation(double x, double y) {
    constexpr double kLeastExactSum = 1e-290;
    const double squares = x * x + y * y;
    length = squares > kLeastExactSum ? std::sqrt(squares) : std::hypot(x, y);
    if (length == 0) return;
    cosine = x / length;
    sine = y / length;
  }

  /// Rotates two rows of a basis, if there is one.
  template <typename T>
  void apply(Rows<T> rows, const Matrix<T>& basis, int64_t first, int64_t second) const {
    if (basis.columns == 0) return;
    rows.rotate(basis.at(first), basis.at(second), basis.columns,
                {static_cast<T>(cosine), static_cast<T>(sine)});
  }

  double length;
  double cosine = 1;
  double sine = 0;
};

}  // namespace rlx::cpu
