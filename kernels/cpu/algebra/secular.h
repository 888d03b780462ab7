// The eigenvalues and eigenvectors of diag(poles) + rho z z', where rho is positive, the poles
// ascend strictly, and no element of z is negligible. The values are the roots of the secular
// equation 1 / rho + sum of z[i]^2 / (poles[i] - x) = 0: one above each pole.
#pragma once

#include <cstdint>

#include "kernels/cpu/algebra/workspace.h"

namespace rlx::cpu {

class SecularEquation {
 public:
  SecularEquation(Workspace& work, int64_t capacity);

  /// The caller fills these before it calls `solve`.
  double* poles() const { return poles_; }
  double* z() const { return z_; }

  /// Replaces z by the one of which the computed values are the exact eigenvalues, as Gu and
  /// Eisenstat do. That keeps the vectors of close values orthogonal.
  void solve(const Context& context, int64_t count, double rho);

  double value(int64_t index) const { return origins_[index] + offsets_[index]; }
  /// Of length 1, and valid until the next call.
  const double* vector(int64_t index) const;

  struct Kernels;

 private:
  void findRoot(int64_t index, double rho);

  const Kernels* kernels_ = nullptr;
  int64_t count_ = 0;
  double* poles_;
  double* z_;
  // A root is kept as its distance from the nearest pole, so that no digit of that is lost.
  double* origins_;
  double* offsets_;
  double* buffer_;
};

}  // namespace rlx::cpu
