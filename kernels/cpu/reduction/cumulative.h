#pragma once

#include <cstdint>

#include "kernels/cpu/reduction/line_map.h"
#include "kernels/reduction_kinds.h"

namespace rlx::cpu {

struct CumulativeOptions {
  Reduction reduction = Reduction::Sum;  ///< Sum, Product or Max.
  bool exclusive = false;                ///< Leaves out the element itself.
  bool reverse = false;                  ///< Runs from the end of the axis.
};

/// y[o, a, i] = the reduction of x[o, b, i] over b <= a, carried out in the compute type.
class Cumulative {
 public:
  Cumulative(Isa isa, CumulativeOptions options, ElementType type, AxisShape shape);

  int64_t scratchBytes(int workers) const { return lines_.scratchBytes(workers); }
  /// y may be x.
  void run(const Context& context, const void* x, void* y) const {
    lines_.run(context, x, y, &arguments_);
  }

  /// What the innermost loops are given.
  struct Arguments {
    CumulativeOptions options;
    uint64_t identity = 0;  ///< One element of the compute type.
  };

 private:
  LineMap lines_;
  Arguments arguments_;
};

}  // namespace rlx::cpu
