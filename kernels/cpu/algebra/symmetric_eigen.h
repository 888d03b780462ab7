// The eigenvalues and eigenvectors of one symmetric matrix, which reflections make tridiagonal.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "kernels/cpu/algebra/scaling.h"
#include "kernels/cpu/algebra/tridiagonal_eigen.h"

namespace rlx::cpu {

template <typename T>
class SymmetricEigen {
 public:
  SymmetricEigen(Workspace& work, int64_t size, bool hasVectors)
      : size_(size),
        stride_(Workspace::strideFor<T>(size)),
        matrix_{work.take<T>((size + 1) * stride_), size, size, stride_},
        vectors_(work.take<T>(4 * stride_)),
        taus_(work.take<T>(size)),
        tridiagonal_(work, size, hasVectors),
        reflector_(work, size, hasVectors ? size : 0, size) {}

  /// Reads the lower triangle, which isn't empty. False if it isn't finite. `vectors` is null
  /// unless they are wanted.
  bool solve(Rows<T> rows, Matrix<const T> a, T* values, T* vectors) {
    const std::optional<T> scale = scaleOf(a, true);
    if (!scale) return false;
    load(a, 1 / *scale);
    tridiagonalize(rows);
    if (rows.mustStop(size_) || !tridiagonal_.solve(rows, vectors)) return false;
    double* diagonal = tridiagonal_.diagonal();
    const Matrix<T> basis = tridiagonal_.basis();
    for (int64_t index = 0; index < size_; ++index) {
      const int64_t least = std::min_element(diagonal + index, diagonal + size_) - diagonal;
      if (least != index) {
        std::swap(diagonal[index], diagonal[least]);
        rows.swap(basis.at(index), basis.at(least), basis.columns);
      }
      values[index] = static_cast<T>(diagonal[index] * *scale);
    }
    if (vectors == nullptr) return true;
    reflector_.apply(rows, {matrix_.block(0, 1, size_ - 1, size_ - 1), taus_}, basis.from(0, 1));
    copyMatrix<T>(basis.transposed(), Matrix<T>::dense(vectors, size_, size_));
    return true;
  }

 private:
  /// With the zeros around it that a sweep needs.
  void load(Matrix<const T> a, T factor) {
    for (int64_t row = 0; row < size_; ++row) {
      T* target = matrix_.at(row);
      for (int64_t column = 0; column <= row; ++column) {
        target[column] = matrix_.data[column * stride_ + row] = a.at(row)[column] * factor;
      }
      std::fill(target + size_, target + stride_, 0);
    }
    std::fill_n(matrix_.at(size_), stride_, 0);
  }

  /// Leaves each reflection to the right of the diagonal, in the row that it cleared. Reflecting
  /// the rest from both sides subtracts v w' + w v' from it. That waits for the next step's sweep,
  /// so that each step passes over the matrix only once.
  void tridiagonalize(Rows<T> rows) {
    std::fill_n(vectors_, 4 * stride_, 0);
    T* v = vectors_;
    T* w = v + stride_;
    T* nextV = w + stride_;
    T* nextW = nextV + stride_;
    for (int64_t step = 0; step < size_ && !rows.mustStop(size_); ++step) {
      T* row = matrix_.at(step, step);
      const int64_t length = size_ - step - 1;
      const T weights[] = {w[step], v[step]};
      rows.subtract(row, length + 1, {weights, 1, v + step, stride_, 2});
      v[step] = w[step] = 0;
      tridiagonal_.diagonal()[step] = row[0];
      if (length == 0) break;
      const T tau = taus_[step] = makeReflection(rows, row + 1, length);
      tridiagonal_.beside()[step] = row[1];

      const int64_t rest = step + 1;
      std::copy_n(row + 1, length, nextV + rest);
      nextV[step] = 0;
      nextV[rest] = 1;
      std::fill_n(nextW + rest, length, 0);
      rows.sweep({matrix_, rest, v, w, nextV, tau, nextW});
      nextW[step] = 0;
      const T overlap = rows.dot(nextW + rest, nextV + rest, length);
      rows.subtractMultiple(nextW + rest, length, tau / 2 * overlap, nextV + rest);
      std::swap(v, nextV);
      std::swap(w, nextW);
    }
  }

  int64_t size_;
  int64_t stride_;
  Matrix<T> matrix_;
  T* vectors_;  ///< Two pairs of v and w.
  T* taus_;
  TridiagonalEigen<T> tridiagonal_;
  Reflector<T> reflector_;
};

}  // namespace rlx::cpu
