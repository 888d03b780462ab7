#pragma once

#include <cstdint>

#include "kernels/cpu/reduction/line_map.h"

namespace rlx::cpu {

/// y[o, a, i] = exp(x[o, a, i]) / sum over b of exp(x[o, b, i]), or its logarithm, for any float
/// type. A line that holds NaN or +inf, or nothing but -inf, becomes NaN.
///
/// A row takes three passes in cache, whose exponentials prefetch the next rows. An inner axis
/// goes by strips of columns, a narrow one folded to fill the vectors, and very short lines are
/// first copied side by side.
class Softmax {
 public:
  Softmax(Isa isa, bool logarithm, ElementType type, AxisShape shape);

  int64_t scratchBytes(int workers) const;
  /// y may be x.
  void run(const Context& context, const void* x, void* y) const {
    if (parts_ > 1)
      return runInParts(context, static_cast<const float*>(x), static_cast<float*>(y));
    lines_.run(context, x, y, nullptr);
  }

  /// Of one part of a row: its greatest element, and the sum of exponentials shifted by that.
  struct Part {
    float greatest;
    double sum;
  };

 private:
  void runInParts(const Context& context, const float* x, float* y) const;

  LineMap lines_;
  AxisShape shape_;
  bool logarithm_;
  /// A few long rows are cut into parts, which stay in cache and which threads share.
  int64_t parts_ = 1;
};

}  // namespace rlx::cpu
