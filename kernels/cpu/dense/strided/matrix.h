#pragma once

#include <cstdint>
#include <type_traits>

namespace rlx::cpu {

/// A view: element [row, column] lies at data[row * rowStride + column * columnStride].
template <typename T>
struct Matrix {
  T* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t rowStride = 0;
  int64_t columnStride = 1;

  static Matrix dense(T* data, int64_t rows, int64_t columns) {
    return {data, rows, columns, columns};
  }

  operator Matrix<const T>() const  // Implicit, as for pointers.
    requires(!std::is_const_v<T>)
  {
    return {data, rows, columns, rowStride, columnStride};
  }

  [[gnu::always_inline]] T* at(int64_t row, int64_t column = 0) const {
    return data + row * rowStride + column * columnStride;
  }
  [[gnu::always_inline]] T& operator()(int64_t row, int64_t column) const {
    return *at(row, column);
  }

  Matrix block(int64_t row, int64_t column, int64_t height, int64_t width) const {
    return {at(row, column), height, width, rowStride, columnStride};
  }
  /// The block from that element to the last.
  Matrix from(int64_t row, int64_t column) const {
    return block(row, column, rows - row, columns - column);
  }
  Matrix rowRange(int64_t first, int64_t count) const { return block(first, 0, count, columns); }
  Matrix columnRange(int64_t first, int64_t count) const { return block(0, first, rows, count); }
  Matrix transposed() const { return {data, columns, rows, columnStride, rowStride}; }
};

/// A parameter of this type leaves T to be deduced from the others.
template <typename T>
using ConstMatrix = std::type_identity_t<Matrix<const T>>;

// For float and double. A source and its target don't overlap, and the target has dense rows.

template <typename T>
void copyMatrix(ConstMatrix<T> source, Matrix<T> target);

/// Cuts the columns into panels of `width`, each a dense [rows, width]. The rest of the last panel
/// is left as it was.
template <typename T>
void copyToPanels(ConstMatrix<T> source, int64_t width, T* panels);

}  // namespace rlx::cpu
