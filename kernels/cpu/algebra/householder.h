// Householder reflections I - tau v v', with v[0] = 1. They act on the rows of a matrix, so a QR
// factorization works on the transpose.
#pragma once

#include <cstdint>

#include "kernels/cpu/algebra/rows.h"
#include "kernels/cpu/algebra/workspace.h"

namespace rlx::cpu {

/// Finds the reflection that takes x onto the first axis, with LAPACK's signs, and gives its tau.
/// x[0] becomes the first element of the reflected vector, and the others those of v.
template <typename T>
T makeReflection(Rows<T> rows, T* x, int64_t length);

/// Reflection i acts on the columns from i on. Row i has its v to the right of the diagonal.
template <typename T>
struct Reflections {
  Matrix<T> vectors;
  T* taus = nullptr;
};

/// Applies reflections in blocks, each of which is two products. For float and double.
template <typename T>
class Reflector {
 public:
  /// For at most `count` reflections, and matrices of at most `height` by `width`.
  Reflector(Workspace& work, int64_t count, int64_t height, int64_t width);

  /// Factors the transpose of `a` in place: r' is left on and below the diagonal. `taus` has room
  /// for the lesser side.
  Reflections<T> factor(Rows<T> rows, Matrix<T> a, T* taus) const;
  /// Multiplies each row by the product of the reflections, the last of which acts first.
  void apply(Rows<T> rows, Reflections<T> reflections, Matrix<T> target) const;
  /// Sets the rows of `basis` to the first columns of that product.
  void formBasis(Rows<T> rows, Reflections<T> reflections, Matrix<T> basis) const;

 private:
  void applyAll(Rows<T> rows, Reflections<T> reflections, Matrix<T> target, bool isIdentity) const;
  void applyBlock(Rows<T> rows, Reflections<T> block, Matrix<T> target, bool isBackwards) const;

  Matrix<T> vectors_;
  Matrix<T> duals_;
  Matrix<T> gram_;
  Matrix<T> weights_;
};

/// Ones on the diagonal, and zeros elsewhere. The rows are dense.
template <typename T>
void setIdentity(Matrix<T> matrix);

}  // namespace rlx::cpu
