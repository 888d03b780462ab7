// The few operations on rows of numbers that the factorizations spend their time in. Only these are
// built for each instruction set.
#pragma once

#include <cstdint>

#include "kernels/cpu/context.h"
#include "kernels/cpu/dense/strided/product.h"

namespace rlx::cpu {

/// The sum over j below `count` of weights[j * weightStride] times the row at rows + j * rowStride.
template <typename T>
struct Combination {
  const T* weights = nullptr;
  int64_t weightStride = 0;
  const T* rows = nullptr;
  int64_t rowStride = 0;
  int64_t count = 1;
};

/// A plane rotation: (x, y) becomes (cosine * x + sine * y, cosine * y - sine * x).
template <typename T>
struct Rotation {
  T cosine;
  T sine;
};

/// One pass over the rows from `first` on of a symmetric matrix: a -= v w' + w v', and then
/// y += factor a x. Only the upper triangle, and the square of one vector's width around each piece
/// of the diagonal, are touched. Rows and vectors start at a cache line and are filled up to one
/// with zeros, and a row of zeros follows the matrix. v, w and x are zero before `first`, and
/// y[first - 1] may change.
template <typename T>
struct Sweep {
  Matrix<T> a;
  int64_t first;
  const T* v;
  const T* w;
  const T* x;
  T factor;
  T* y;
};

template <typename T>
struct RowKernels {
  T (*dot)(const T* x, const T* y, int64_t length);
  void (*subtract)(T* y, int64_t length, const Combination<T>& combination);
  void (*divide)(T* y, int64_t length, T divisor);
  void (*rotate)(T* x, T* y, int64_t length, Rotation<T> rotation);
  void (*swap)(T* x, T* y, int64_t length);
  void (*sweep)(const Sweep<T>& sweep);
};

/// For float and double.
template <typename T>
const RowKernels<T>& rowKernels(Isa isa);

/// Short rows are handled in line, because a call would cost more than their arithmetic.
template <typename T>
class Rows {
 public:
  explicit Rows(const Context& context)
      : kernels_(&rowKernels<T>(context.isa)), context_(&context) {}

  const Context& context() const { return *context_; }

  /// Asked at each step on a matrix with a side of `size`. A small one is soon done.
  bool mustStop(int64_t size) const { return size >= kLong && context_->mustStop(); }

  T dot(const T* x, const T* y, int64_t length) const {
    if (length >= kShort) return kernels_->dot(x, y, length);
    T sum = 0;
    for (int64_t index = 0; index < length; ++index) sum += x[index] * y[index];
    return sum;
  }

  /// y must not overlap the combination's rows or weights.
  void subtract(T* y, int64_t length, const Combination<T>& combination) const {
    if (combination.count > 0 && length > 0) kernels_->subtract(y, length, combination);
  }

  void subtractMultiple(T* y, int64_t length, T weight, const T* row) const {
    subtract(y, length, {.weights = &weight, .rows = row});
  }

  void divide(T* y, int64_t length, T divisor) const {
    if (length >= kShort) return kernels_->divide(y, length, divisor);
    for (int64_t index = 0; index < length; ++index) y[index] /= divisor;
  }

  void rotate(T* x, T* y, int64_t length, Rotation<T> rotation) const {
    kernels_->rotate(x, y, length, rotation);
  }

  void swap(T* x, T* y, int64_t length) const { kernels_->swap(x, y, length); }
  void sweep(const Sweep<T>& sweep) const { kernels_->sweep(sweep); }

  /// The context's scratch is for these products.
  [[gnu::noinline]] void multiply(const Product<T>& product) const {
    ProductMethod<T>(product, context_->isa).run(*context_, product);
  }

 private:
  static constexpr int64_t kShort = 4;
  static constexpr int64_t kLong = 128;

  const RowKernels<T>* kernels_;
  const Context* context_;
};

}  // namespace rlx::cpu
