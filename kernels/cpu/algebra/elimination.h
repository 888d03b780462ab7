// Gaussian elimination on one matrix. The columns are halved again and again, so that nearly all of
// the work is in products. A narrow panel is transposed, and each of its columns is then finished
// in one pass over those before it, with the sums in registers.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>

#include "kernels/cpu/algebra/substitution.h"
#include "kernels/cpu/algebra/workspace.h"

namespace rlx::cpu {

inline constexpr int64_t kEliminationPanel = 16;
/// Up to this size, plain loops end before vectors would have started.
inline constexpr int64_t kTinyMatrix = 8;

template <typename T>
class Cholesky {
 public:
  Cholesky(Workspace& work, int64_t size)
      : panel_(work.takeMatrix<T>(std::min(size, kEliminationPanel), size)) {}

  /// False unless the matrix whose lower triangle `a` holds is positive definite. Both are
  /// dense.
  bool factor(Rows<T> rows, Matrix<const T> a, Matrix<T> lower) const {
    const int64_t size = a.rows;
    if (size <= kTinyMatrix) return factorTiny(size, a.data, lower.data);
    if (size <= kEliminationPanel) {
      if (!factorPanel(rows, a, lower)) return false;
    } else {
      for (int64_t row = 0; row < size; ++row) std::copy_n(a.at(row), row + 1, lower.at(row));
      if (!factorColumns(rows, lower)) return false;
    }
    for (int64_t row = 0; row + 1 < size; ++row) {
      std::fill_n(lower.at(row, row + 1), size - row - 1, 0);
    }
    return true;
  }

 private:
  static bool factorTiny(int64_t size, const T* a, T* lower) {
    for (int64_t step = 0; step < size; ++step) {
      T* own = lower + step * size;
      for (int64_t row = step; row < size; ++row) {
        T* entries = lower + row * size;
        T entry = a[row * size + step];
        for (int64_t index = 0; index < step; ++index) entry -= entries[index] * own[index];
        if (row == step && (entry <= 0 || !std::isfinite(entry))) return false;
        own[row] = 0;
        entries[step] = row == step ? std::sqrt(entry) : entry / own[step];
      }
    }
    return true;
  }

  /// In place, for columns that start on the diagonal.
  bool factorColumns(Rows<T> rows, Matrix<T> a) const {
    if (a.columns <= kEliminationPanel) return factorPanel(rows, a, a);
    const int64_t half = firstHalfOf(a.columns, kEliminationPanel);
    if (rows.mustStop(a.rows) || !factorColumns(rows, a.columnRange(0, half))) return false;
    const Matrix<T> rest = a.from(half, half);
    const Matrix<T> left = a.block(half, 0, rest.rows, half);
    rows.multiply({rest, left, left.rowRange(0, rest.columns).transposed(), Update::Subtract, 0});
    return factorColumns(rows, rest);
  }

  [[gnu::noinline]] bool factorPanel(Rows<T> rows, Matrix<const T> a, Matrix<T> lower) const {
    const Matrix<T> panel = panel_.block(0, 0, a.columns, a.rows);
    copyMatrix(a.transposed(), panel);
    for (int64_t step = 0; step < panel.rows; ++step) {
      T* column = panel.at(step, step);
      const T* earlier = panel.at(0, step);
      const int64_t length = panel.columns - step;
      rows.subtract(column, length, {earlier, panel.rowStride, earlier, panel.rowStride, step});
      if (*column <= 0 || !std::isfinite(*column)) return false;
      *column = std::sqrt(*column);
      rows.divide(column + 1, length - 1, *column);
    }
    copyMatrix<T>(panel.transposed(), lower);
    return true;
  }

  Matrix<T> panel_;
};

/// With partial pivoting, as LAPACK's getrf.
template <typename T>
class Lu {
 public:
  Lu(Workspace& work, int64_t height, int64_t width)
      : panel_(work.takeMatrix<T>(std::min({height, width, kEliminationPanel}), height)),
        swaps_(work.take<int64_t>(std::min(height, width))) {}

  /// In place. False for a singular matrix, which is factored all the same.
  bool factor(Rows<T> rows, Matrix<T> a) {
    a_ = a;
    const int64_t steps = std::min(a.rows, a.columns);
    if (std::max(a.rows, a.columns) <= kTinyMatrix) return factorTiny(a, steps);
    std::iota(swaps_, swaps_ + steps, 0);
    factorColumns(rows, 0, steps);
    if (steps < a.columns) substitute(rows, unitLower(0, steps), a.from(0, steps));
    return isRegular_;
  }

  /// For each step, the row that it swapped its own with.
  const int64_t* swaps() const { return swaps_; }

 private:
  Triangle<T> unitLower(int64_t first, int64_t size) const {
    return {a_.block(first, first, size, size), true, true};
  }

  bool factorTiny(Matrix<T> a, int64_t steps) {
    for (int64_t step = 0; step < steps; ++step) {
      T* top = a.at(step);
      swaps_[step] = step + findPivot(top + step, a.rows - step, a.rowStride);
      if (swaps_[step] != step) std::swap_ranges(top, top + a.columns, a.at(swaps_[step]));
      const T pivot = top[step];
      if (pivot == 0) isRegular_ = false;
      for (int64_t row = step + 1; row < a.rows; ++row) {
        T* entries = a.at(row);
        if (pivot != 0) entries[step] /= pivot;
        const T factor = entries[step];
        for (int64_t column = step + 1; column < a.columns; ++column) {
          entries[column] -= factor * top[column];
        }
      }
    }
    return isRegular_;
  }

  void factorColumns(Rows<T> rows, int64_t first, int64_t count) {
    if (count <= kEliminationPanel) return factorPanel(rows, first, count);
    if (rows.mustStop(a_.rows)) return;
    const int64_t half = firstHalfOf(count, kEliminationPanel);
    const int64_t middle = first + half;
    factorColumns(rows, first, half);
    const Matrix<T> top = a_.block(first, middle, half, count - half);
    substitute(rows, unitLower(first, half), top);
    const Matrix<T> rest = a_.block(middle, middle, a_.rows - middle, count - half);
    rows.multiply({rest, a_.block(middle, first, rest.rows, half), top, Update::Subtract});
    factorColumns(rows, middle, count - half);
  }

  [[gnu::noinline]] void factorPanel(Rows<T> rows, int64_t first, int64_t count) {
    const Matrix<T> columns = a_.block(first, first, a_.rows - first, count);
    const Matrix<T> panel = panel_.block(0, 0, count, columns.rows);
    copyMatrix<T>(columns.transposed(), panel);
    for (int64_t step = 0; step < count; ++step) {
      T* column = panel.at(step);
      const int64_t length = panel.columns - step;
      rows.subtract(column + step, length, {column, 1, panel.at(0, step), panel.rowStride, step});
      const int64_t best = step + findPivot(column + step, length, 1);
      if (best != step) {
        swaps_[first + step] = first + best;
        for (int64_t index = 0; index < count; ++index) {
          std::swap(panel(index, step), panel(index, best));
        }
        if (count < a_.columns) rows.swap(a_.at(first + step), a_.at(first + best), a_.columns);
      }
      if (column[step] == 0) {
        isRegular_ = false;
      } else {
        rows.divide(column + step + 1, length - 1, column[step]);
      }
      // The pivot's row of u.
      for (int64_t later = step + 1; later < count; ++later) {
        T entry = panel(later, step);
        for (int64_t index = 0; index < step; ++index) {
          entry -= panel(index, step) * panel.at(later)[index];
        }
        panel(later, step) = entry;
      }
    }
    copyMatrix<T>(panel.transposed(), columns);
  }

  /// The first NaN, or else the first of the largest magnitude.
  static int64_t findPivot(const T* column, int64_t length, int64_t stride) {
    int64_t best = 0;
    T largest = -1;
    for (int64_t index = 0; index < length; ++index) {
      const T size = std::fabs(column[index * stride]);
      if (size <= largest) [[likely]]
        continue;
      if (std::isnan(size)) return index;
      best = index;
      largest = size;
    }
    return best;
  }

  Matrix<T> panel_;
  int64_t* swaps_;
  Matrix<T> a_;
  bool isRegular_ = true;
};

}  // namespace rlx::cpu
