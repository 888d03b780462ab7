// The eigenvalues and eigenvectors of one symmetric matrix: reflections make it tridiagonal, and
// implicit QR steps with Wilkinson's shift make that diagonal.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

#include "kernels/cpu/algebra/householder.h"

namespace rlx::cpu {

constexpr int64_t symmetricEigenWorkSize(int64_t size) {
  return size * (size + 3);
}

template <typename T>
class EigenSolver {
 public:
  EigenSolver(Rows<T> rows, int64_t size, T* values, T* vectors, T* work)
      : rows_(rows),
        size_(size),
        diagonal_(values),
        matrix_(vectors),
        basis_(work),
        beside_(basis_ + size * size),
        taus_(beside_ + size),
        product_(taus_ + size) {}

  /// Reads the lower triangle. False if it isn't finite.
  bool solve(const T* a) {
    if (!loadScaled(a)) return false;
    tridiagonalize();
    if (rows_.mustStop(size_)) return false;
    formBasis(rows_, matrix_, taus_, size_ - 1, 1, basis_, size_, size_);
    if (!diagonalize()) return false;
    for (int64_t index = 0; index < size_; ++index) {
      const int64_t least = std::min_element(diagonal_ + index, diagonal_ + size_) - diagonal_;
      if (least != index) {
        std::swap(diagonal_[index], diagonal_[least]);
        std::swap_ranges(basisRow(index), basisRow(index + 1), basisRow(least));
      }
      diagonal_[index] *= scale_;
    }
    transposeMatrix(basis_, size_, size_, matrix_);
    return true;
  }

 private:
  static constexpr T kEpsilon = std::numeric_limits<T>::epsilon() / 2;
  static constexpr int64_t kMaxStepsPerValue = 30;

  T* basisRow(int64_t index) const { return basis_ + index * size_; }

  /// Divides by a power of two, so that the largest entry lies in [1, 2).
  bool loadScaled(const T* a) {
    T largest = std::numeric_limits<T>::min();
    for (int64_t row = 0; row < size_; ++row) {
      for (int64_t column = 0; column <= row; ++column) {
        const T entry = a[row * size_ + column];
        if (!std::isfinite(entry)) return false;
        matrix_[row * size_ + column] = matrix_[column * size_ + row] = entry;
        largest = std::max(largest, std::fabs(entry));
      }
    }
    scale_ = std::ldexp(T{1}, std::ilogb(largest));
    rows_.divide(matrix_, size_ * size_, scale_);
    return true;
  }

  /// Leaves each reflection to the right of the diagonal, in the row that it cleared.
  void tridiagonalize() {
    for (int64_t step = 0; step < size_ && !rows_.mustStop(size_); ++step) {
      T* v = matrix_ + step * size_ + step + 1;
      const int64_t length = size_ - step - 1;
      diagonal_[step] = v[-1];
      if (length == 0) break;
      const auto [tau, image] = makeReflection(rows_, v, length);
      taus_[step] = tau;
      beside_[step] = image;
      // Reflecting the rest from both sides subtracts v w' + w v' from it.
      T* rest = v + size_;
      T* w = product_;
      for (int64_t row = 0; row < length; ++row) {
        w[row] = tau * rows_.dot(rest + row * size_, v, length);
      }
      rows_.subtractMultiple(w, length, tau / 2 * rows_.dot(w, v, length), v);
      for (int64_t row = 0; row < length; ++row) {
        rows_.subtractMultiple(rest + row * size_, length, v[row], w);
        rows_.subtractMultiple(rest + row * size_, length, w[row], v);
      }
    }
  }

  bool isNegligible(int64_t index) const {
    const T neighbours = std::fabs(diagonal_[index]) + std::fabs(diagonal_[index + 1]);
    return std::fabs(beside_[index]) <= kEpsilon * (neighbours + kEpsilon);
  }

  bool diagonalize() {
    int64_t stepsLeft = kMaxStepsPerValue * size_;
    for (int64_t last = size_ - 1; last > 0;) {
      int64_t first = last;
      while (first > 0 && !isNegligible(first - 1)) --first;
      if (first > 0) beside_[first - 1] = 0;
      if (first == last) {
        --last;
        continue;
      }
      if (--stepsLeft < 0 || rows_.mustStop(size_)) return false;
      chaseBulge(first, last);
    }
    return true;
  }

  /// One QR step on the block from `first` to `last`. Its few scalars are kept in double.
  void chaseBulge(int64_t first, int64_t last) {
    const double corner = beside_[last - 1];
    const double half = (diagonal_[last - 1] - diagonal_[last]) / 2;
    const double shift =
        diagonal_[last] - corner * corner / (half + std::copysign(std::hypot(half, corner), half));
    double kept = diagonal_[first] - shift;
    double bulge = beside_[first];
    for (int64_t index = first; index < last; ++index) {
      const double length = std::hypot(kept, bulge);
      const double cosine = length != 0 ? kept / length : 1;
      const double sine = length != 0 ? bulge / length : 0;
      if (index > first) beside_[index - 1] = static_cast<T>(length);
      const double between = beside_[index];
      const double gap = static_cast<double>(diagonal_[index + 1]) - diagonal_[index];
      const double turned = sine * gap + 2 * cosine * between;
      diagonal_[index] = static_cast<T>(diagonal_[index] + sine * turned);
      diagonal_[index + 1] = static_cast<T>(diagonal_[index + 1] - sine * turned);
      kept = cosine * turned - between;
      beside_[index] = static_cast<T>(kept);
      if (index + 1 < last) {
        bulge = sine * beside_[index + 1];
        beside_[index + 1] = static_cast<T>(cosine * beside_[index + 1]);
      }
      rows_.rotate(basisRow(index), basisRow(index + 1), size_,
                   {static_cast<T>(cosine), static_cast<T>(sine)});
    }
  }

  Rows<T> rows_;
  int64_t size_;
  T* diagonal_;
  T* matrix_;
  T* basis_;   ///< Its rows become the eigenvectors.
  T* beside_;  ///< The diagonal next to the main one.
  T* taus_;
  T* product_;
  T scale_ = 1;
};

}  // namespace rlx::cpu
