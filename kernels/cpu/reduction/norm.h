#pragma once

#include <cstdint>

#include "kernels/cpu/reduction/line_map.h"

namespace rlx::cpu {

struct NormOptions {
  bool subtractsMean = true;  ///< Layer norm; otherwise RMS norm.
  double epsilon = 0;
};

/// With d = x[r, i] - mean(x[r]), or x[r, i] itself for RMS norm:
/// y[r, i] = d / sqrt(mean(d^2) + epsilon) * scale[i] + bias[i], for any float type. A large
/// common offset costs a second pass over the row, but no accuracy.
class Norm {
 public:
  Norm(Isa isa, NormOptions options, ElementType type, int64_t rows, int64_t length);

  int64_t scratchBytes(int workers) const;
  /// `scale` and `bias` have the type of x, and each may be null. y may be x.
  void run(const Context& context, const void* x, const void* scale, const void* bias,
           void* y) const;

 private:
  LineMap lines_;
  NormOptions options_;
  ElementType type_;
  int64_t length_;
  int64_t widenedRowBytes_;  ///< 0 for a compute type.
};

}  // namespace rlx::cpu
