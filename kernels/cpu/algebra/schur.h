// The Schur form and the eigenvectors of one complex matrix, in float64, by Francis's double-shift
// QR steps. Those keep a real matrix real, so its values are exactly real or conjugate.
#pragma once

#include <complex>
#include <cstdint>

#include "kernels/cpu/algebra/workspace.h"
#include "kernels/cpu/dense/epilogue.h"

namespace rlx::cpu {

class Schur {
 public:
  using Number = std::complex<double>;

  /// The matrices that the methods take are dense, and [size, size].
  Schur(Workspace& work, int64_t size);

  /// a = z t adjoint(z), with t upper triangular. False if `a` isn't finite.
  bool decompose(const Context& context, const double* a, Number* t, Number* z);
  /// The vectors are columns of length 1 whose largest element is real and positive. Of a conjugate
  /// pair, the value above the real axis comes first.
  bool findEigen(const Context& context, const double* a, Number* values, Number* vectors);

 private:
  struct Pair {
    Number first;
    Number second;  ///< The one nearer the last element, unless they are conjugate.
    Number lead;    ///< With the element below the diagonal, the vector of `first`.
  };

  bool load(const double* a);
  IndexRange isolate(StopPoll& poll);
  void balance(IndexRange coupled, StopPoll& poll);
  bool triangularize(StopPoll& poll);
  Pair valuesOfBlock(int64_t first) const;
  void chaseBulge(int64_t first, int64_t last, bool isStalled);
  void reflect(int64_t first, int64_t count, int64_t firstColumn, int64_t endRow);
  void findVector(int64_t index, Matrix<Number> vectors) const;

  int64_t size_;
  Matrix<Number> t_;
  Matrix<Number> z_;
  Number* vector_;
  double* balances_;
  double scale_ = 1;
  bool isReal_ = true;
};

}  // namespace rlx::cpu
