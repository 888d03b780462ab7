// The loops under product.h that are built for each instruction set. They touch nothing outside
// their matrices.
#pragma once

#include <cstdint>

#include "kernels/cpu/context.h"
#include "kernels/cpu/dense/strided/matrix.h"

namespace rlx::cpu {

enum class Update : uint8_t { Assign, Add, Subtract };

/// c = a b, c += a b or c -= a b. c overlaps neither a nor b.
template <typename T>
struct Product {
  Matrix<T> c;
  Matrix<const T> a;
  Matrix<const T> b;
  Update update = Update::Assign;
  /// c[row, column] is wanted only where column - row is at most this. The others may change.
  int64_t lastDiagonal = int64_t{1} << 60;

  int64_t depth() const { return a.columns; }
};

inline constexpr int64_t kBandRows = 6;

template <typename T>
struct TileKernels {
  /// c and b have dense rows. Bands of kBandRows rows of a start `bandStride` apart, and panels of
  /// b `panelStride`. Each sum is taken in order, so no split of c changes its bits.
  void (*tiles)(const Product<T>& product, int64_t bandStride, int64_t panelStride);
  /// As `tiles`, for one row and a b that isn't packed.
  void (*row)(const Product<T>& product);
  /// a has dense rows, and b dense columns. Splitting the rows at a multiple of 4 changes no bits,
  /// nor does their order.
  void (*dots)(const Product<T>& product, bool isBackwards);
  int64_t panelColumns;
};

/// For float and double.
template <typename T>
const TileKernels<T>& tileKernels(Isa isa);

}  // namespace rlx::cpu
