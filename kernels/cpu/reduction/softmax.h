#pragma once

#include <cstdint>

#include "kernels/cpu/reduction/line_map.h"

namespace rlx::cpu {

/// y[o, a, i] = exp(x[o, a, i]) / sum over b of exp(x[o, b, i]), or its logarithm, for any float
/// type. A line that holds NaN or +inf, or nothing but -inf, becomes NaN.
class Softmax {
 public:
  Softmax(Isa isa, bool logarithm, ElementType type, AxisShape shape);

  int64_t scratchBytes(int workers) const { return lines_.scratchBytes(workers); }
  /// y may be x.
  void run(const Context& context, const void* x, void* y) const {
    lines_.run(context, x, y, nullptr);
  }

 private:
  LineMap lines_;
};

}  // namespace rlx::cpu
