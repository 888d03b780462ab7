// Householder reflections I - tau v v', with v[0] = 1, and the QR factorization made of them.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "kernels/cpu/algebra/rows.h"

namespace rlx::cpu {

template <typename T>
struct Reflection {
  T tau;
  T image;  ///< The first element of the reflected vector; the others are 0.
};

/// Replaces x by the v of the reflection that takes it onto the first axis. Signs are LAPACK's.
template <typename T>
Reflection<T> makeReflection(Rows<T> rows, T* x, int64_t length) {
  const T first = x[0];
  x[0] = 1;
  if (std::all_of(x + 1, x + length, [](T value) { return value == 0; })) return {0, first};
  // Scaled, so that no square overflows or vanishes.
  T scale = std::fabs(first);
  for (int64_t index = 1; index < length; ++index) scale = std::max(scale, std::fabs(x[index]));
  rows.divide(x + 1, length - 1, scale);
  const T head = first / scale;
  const T image = -std::copysign(std::sqrt(head * head + rows.dot(x + 1, x + 1, length - 1)), head);
  rows.divide(x + 1, length - 1, head - image);
  return {(image - head) / image, image * scale};
}

/// Reflects the part from column `start` on of the rows from `first` up to `end` of
/// matrix[..., width].
template <typename T>
void reflectRows(Rows<T> rows, const T* v, T tau, T* matrix, int64_t width, int64_t start,
                 int64_t first, int64_t end) {
  if (tau == 0) return;
  for (int64_t index = first; index < end; ++index) {
    T* row = matrix + index * width + start;
    rows.subtractMultiple(row, width - start, tau * rows.dot(v, row, width - start), v);
  }
}

/// The first `height` columns of the product of `count` reflections, as the rows of
/// basis[height, width]. Row k of `vectors` holds its reflection from column k + shift on.
template <typename T>
void formBasis(Rows<T> rows, const T* vectors, const T* taus, int64_t count, int64_t shift,
               T* basis, int64_t height, int64_t width) {
  std::fill_n(basis, height * width, 0);
  for (int64_t row = 0; row < height; ++row) basis[row * width + row] = 1;
  for (int64_t step = count - 1; step >= 0 && !rows.mustStop(count); --step) {
    const int64_t start = step + shift;
    reflectRows(rows, vectors + step * width + start, taus[step], basis, width, start, start,
                height);
  }
}

/// target[width, height] = source[height, width]'
template <typename T>
void transposeMatrix(const T* source, int64_t height, int64_t width, T* target) {
  for (int64_t row = 0; row < height; ++row) {
    for (int64_t column = 0; column < width; ++column) {
      target[column * height + row] = source[row * width + column];
    }
  }
}

constexpr int64_t qrWorkSize(int64_t height, int64_t width, int64_t basisSize) {
  return height * (width + basisSize) + std::min(height, width);
}

/// a[height, width] = q[height, basisSize] r[basisSize, width]
template <typename T>
void qr(Rows<T> rows, int64_t height, int64_t width, int64_t basisSize, const T* a, T* q, T* r,
        T* work) {
  T* columns = work;
  T* basis = columns + width * height;
  T* taus = basis + basisSize * height;
  transposeMatrix(a, height, width, columns);
  std::fill_n(r, basisSize * width, 0);
  const int64_t steps = std::min(height, width);
  for (int64_t step = 0; step < steps; ++step) {
    if (rows.mustStop(steps)) return;
    T* v = columns + step * height + step;
    const Reflection<T> reflection = makeReflection(rows, v, height - step);
    taus[step] = reflection.tau;
    reflectRows(rows, v, reflection.tau, columns, height, step, step + 1, width);
    r[step * width + step] = reflection.image;
    for (int64_t column = step + 1; column < width; ++column) {
      r[step * width + column] = columns[column * height + step];
    }
  }
  formBasis(rows, columns, taus, steps, 0, basis, basisSize, height);
  transposeMatrix(basis, basisSize, height, q);
}

}  // namespace rlx::cpu
