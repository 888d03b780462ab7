// The singular values of an upper bidiagonal matrix with a norm of about 1, by the implicit QR
// steps of Golub and Kahan.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <utility>

#include "kernels/cpu/algebra/plane_rotation.h"

namespace rlx::cpu {

template <typename T>
struct BidiagonalSvd {
  Rows<T> rows;
  int64_t size;
  double* diagonal;  ///< Becomes the values, descending.
  double* beside;
  /// Bases as rows, which become the singular vectors. They have no columns if those aren't wanted.
  Matrix<T> left;
  Matrix<T> right;

  /// False if the steps don't converge.
  bool solve() const {
    int64_t stepsLeft = kMaxStepsPerValue * size;
    for (int64_t last = size - 1; last > 0;) {
      int64_t first = last;
      while (first > 0 && !isNegligible(beside[first - 1], diagonal[first - 1], diagonal[first])) {
        --first;
      }
      if (first > 0) beside[first - 1] = 0;
      if (first == last) {
        --last;
        continue;
      }
      if (--stepsLeft < 0 || rows.mustStop(size)) return false;
      int64_t zero = last;
      while (zero >= first && !isNegligible(diagonal[zero], zero > first ? beside[zero - 1] : 0,
                                            zero < last ? beside[zero] : 0)) {
        --zero;
      }
      zero < first ? chaseBulge(first, last) : splitAtZero(zero, first, last);
    }
    sort();
    return true;
  }

 private:
  static constexpr double kEpsilon = std::numeric_limits<T>::epsilon() / 2;
  static constexpr int64_t kMaxStepsPerValue = 60;

  static bool isNegligible(double entry, double neighbour, double other) {
    return std::fabs(entry) <= kEpsilon * (std::fabs(neighbour) + std::fabs(other) + kEpsilon);
  }

  /// Rotates away the entry beside a zero of the diagonal: along its row, or up the last column.
  void splitAtZero(int64_t zero, int64_t first, int64_t last) const {
    diagonal[zero] = 0;
    const bool goesUp = zero == last;
    const int64_t direction = goesUp ? -1 : 1;
    double* neighbours = goesUp ? beside - 1 : beside;
    double stray = std::exchange(neighbours[zero], 0);
    for (int64_t index = zero + direction;; index += direction) {
      const PlaneRotation rotation(diagonal[index], stray);
      diagonal[index] = rotation.length;
      rotation.apply(rows, goesUp ? right : left, index, zero);
      if (index == (goesUp ? first : last)) return;
      stray = -rotation.sine * neighbours[index];
      neighbours[index] *= rotation.cosine;
    }
  }

  void chaseBulge(int64_t first, int64_t last) const {
    const double end = diagonal[last];
    const auto squareBeyondEnd = [&](double value) { return (value + end) * (value - end); };
    const double edge = beside[last - 1];
    const double half = (squareBeyondEnd(diagonal[last - 1]) + edge * edge) / 2;
    const double corner = end * edge * end * edge;
    const double shift = corner / (half + std::copysign(std::sqrt(half * half + corner), half));
    double kept = squareBeyondEnd(diagonal[first]) + shift;
    double bulge = diagonal[first] * beside[first];
    for (int64_t index = first; index < last; ++index) {
      const PlaneRotation ofColumns(kept, bulge);
      if (index > first) beside[index - 1] = ofColumns.length;
      const double above = ofColumns.cosine * beside[index] - ofColumns.sine * diagonal[index];
      const double next = ofColumns.cosine * diagonal[index + 1];
      const PlaneRotation ofRows(
          ofColumns.cosine * diagonal[index] + ofColumns.sine * beside[index],
          ofColumns.sine * diagonal[index + 1]);
      diagonal[index] = ofRows.length;
      kept = beside[index] = ofRows.cosine * above + ofRows.sine * next;
      diagonal[index + 1] = ofRows.cosine * next - ofRows.sine * above;
      if (index + 1 < last) {
        bulge = ofRows.sine * beside[index + 1];
        beside[index + 1] *= ofRows.cosine;
      }
      ofColumns.apply(rows, right, index, index + 1);
      ofRows.apply(rows, left, index, index + 1);
    }
  }

  void sort() const {
    for (int64_t index = 0; index < size; ++index) {
      if (diagonal[index] < 0) rows.divide(right.at(index), right.columns, -1);
      diagonal[index] = std::fabs(diagonal[index]);
    }
    for (int64_t index = 0; index < size; ++index) {
      const int64_t largest = std::max_element(diagonal + index, diagonal + size) - diagonal;
      if (largest == index) continue;
      std::swap(diagonal[index], diagonal[largest]);
      rows.swap(left.at(index), left.at(largest), left.columns);
      rows.swap(right.at(index), right.at(largest), right.columns);
    }
  }
};

}  // namespace rlx::cpu
