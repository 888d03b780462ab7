// The singular value decomposition of one matrix. It is taken to be tall; a QR factorization makes
// it square, and reflections from both sides make that bidiagonal.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "kernels/cpu/algebra/bidiagonal_svd.h"
#include "kernels/cpu/algebra/householder.h"
#include "kernels/cpu/algebra/scaling.h"

namespace rlx::cpu {

template <typename T>
class Svd {
 public:
  /// `basisSize` counts the vectors wanted of the longer side: 0, `shorter` or `longer`.
  Svd(Workspace& work, int64_t shorter, int64_t longer, int64_t basisSize)
      : size_(shorter),
        columns_(work.takeMatrix<T>(shorter, longer)),
        square_(longer > shorter ? work.takeMatrix<T>(shorter, shorter) : columns_),
        rightVectors_(work.takeMatrix<T>(shorter, shorter)),
        leftTerms_(work.takeMatrix<T>(std::min(2 * shorter, kTerms), shorter)),
        rightTerms_(work.takeMatrix<T>(leftTerms_.rows, shorter)),
        overlaps_(work.take<T>(kTerms)),
        taus_(work.take<T>(3 * shorter)),
        bidiagonal_(work.take<double>(2 * shorter)),
        left_(work.takeMatrix<T>(basisSize, longer)),
        right_(work.takeMatrix<T>(shorter, basisSize > 0 ? shorter : 0)),
        reflector_(work, shorter, std::max(shorter, basisSize), longer) {}

  /// False if `a` isn't finite. u and vt are not used unless vectors are wanted.
  bool solve(Rows<T> rows, Matrix<const T> a, T* values, Matrix<T> u, Matrix<T> vt) {
    const std::optional<T> scale = scaleOf(a, false);
    if (!scale) return false;
    const bool isTall = a.rows >= a.columns;
    const bool hasVectors = left_.rows > 0;
    copyMatrix(isTall ? a.transposed() : a, columns_);
    for (int64_t row = 0; row < size_; ++row)
      rows.divide(columns_.at(row), columns_.columns, *scale);
    Reflections<T> ofQr;
    if (columns_.columns > size_) {
      ofQr = reflector_.factor(rows, columns_, taus_ + 2 * size_);
      for (int64_t row = 0; row < size_; ++row) {
        std::fill(std::copy_n(columns_.at(row), row + 1, square_.at(row)), square_.at(row, size_),
                  0);
      }
    }
    bidiagonalize(rows);
    if (rows.mustStop(size_)) return false;

    setIdentity(left_);
    setIdentity(right_);
    const Matrix<T> left = hasVectors ? left_.block(0, 0, size_, size_) : right_;
    if (hasVectors && size_ > 0) {
      reflector_.formBasis(rows, {square_, taus_}, left);
      reflector_.formBasis(rows, {rightVectors_.block(0, 1, size_ - 1, size_ - 1), taus_ + size_},
                           right_.from(1, 1));
    }
    if (!BidiagonalSvd<T>{rows, size_, bidiagonal_, bidiagonal_ + size_, left, right_}.solve()) {
      return false;
    }
    for (int64_t index = 0; index < size_; ++index) {
      values[index] = static_cast<T>(bidiagonal_[index] * *scale);
    }
    if (!hasVectors) return true;
    reflector_.apply(rows, ofQr, left_);
    copyMatrix<T>((isTall ? left_ : right_).transposed(), u);
    copyMatrix<T>(isTall ? right_ : left_, vt);
    return true;
  }

 private:
  static constexpr int64_t kTerms = 32;

  /// Each reflection subtracts an outer product from the rest of the matrix. Those are collected as
  /// rows of the left and right terms, and subtracted together.
  void bidiagonalize(Rows<T> rows) {
    const Matrix<T> a = square_.transposed();
    int64_t terms = 0;
    for (int64_t step = 0; step < size_ && !rows.mustStop(size_); ++step) {
      const auto termsFrom = [&](Matrix<T> all, int64_t first) {
        return all.block(0, first, terms + 1, size_ - first);
      };
      const int64_t next = step + 1;
      bidiagonal_[step] =
          clearColumn(rows, a.from(step, step), termsFrom(leftTerms_, step),
                      termsFrom(rightTerms_, step), square_.at(step, step), taus_[step]);
      ++terms;
      if (next == size_) break;
      bidiagonal_[size_ + step] = clearColumn(
          rows, square_.from(next, step), termsFrom(rightTerms_, next), termsFrom(leftTerms_, step),
          rightVectors_.at(step, next), taus_[size_ + step]);
      if (++terms < kTerms) continue;
      rows.multiply({square_.from(next, next), rightTerms_.from(0, next).transposed(),
                     leftTerms_.from(0, next), Update::Subtract});
      terms = 0;
    }
  }

  /// The matrix is a - own' other, without the last row of those two. Reflects its first column
  /// onto the first axis, and gives what is left of it. The reflection goes to `stored`, and what
  /// it does to the other columns into the last rows.
  [[gnu::noinline]] T clearColumn(Rows<T> rows, Matrix<T> a, Matrix<T> own, Matrix<T> other,
                                  T* stored, T& tau) const {
    const int64_t terms = own.rows - 1;
    T* v = own.at(terms);
    for (int64_t row = 0; row < a.rows; ++row) v[row] = a(row, 0);
    rows.subtract(v, a.rows, {other.data, other.rowStride, own.data, own.rowStride, terms});
    tau = makeReflection(rows, v, a.rows);
    std::copy_n(v, a.rows, stored);
    const T image = std::exchange(v[0], 1);

    const Matrix<T> vector = own.from(terms, 0);
    const Matrix<T> effect = other.from(terms, 1);
    rows.multiply({effect, vector, a.from(0, 1)});
    for (int64_t term = 0; term < terms; ++term)
      overlaps_[term] = rows.dot(own.at(term), v, a.rows);
    rows.subtract(effect.data, effect.columns,
                  {overlaps_, 1, other.at(0, 1), other.rowStride, terms});
    const T factor = tau;
    for (int64_t column = 0; column < effect.columns; ++column) effect.data[column] *= factor;
    return image;
  }

  int64_t size_;
  Matrix<T> columns_;       ///< Of the tall matrix, as rows.
  Matrix<T> square_;        ///< Likewise. It ends up with the reflections from the left.
  Matrix<T> rightVectors_;  ///< The reflections from the right, from column 1 on.
  Matrix<T> leftTerms_;
  Matrix<T> rightTerms_;
  T* overlaps_;
  T* taus_;             ///< From the left, from the right, and of the QR factorization.
  double* bidiagonal_;  ///< The diagonal, and then the one beside it.
  Matrix<T> left_;
  Matrix<T> right_;
  Reflector<T> reflector_;
};

}  // namespace rlx::cpu
