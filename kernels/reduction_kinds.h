// What reductions compute. Plans store these numbers, so the lists are append-only.
#pragma once

#include <cstdint>

namespace rlx {

/// Max and Min propagate NaN. Integer arithmetic wraps, and an integer Mean truncates.
enum class Reduction : uint8_t { Sum, Mean, Product, Max, Min, SumOfSquares, SumOfAbsolutes };

/// What combines the results of reducing parts of an axis. A Mean's parts are sums.
constexpr Reduction combinerOf(Reduction reduction) {
  using enum Reduction;
  return reduction == Product || reduction == Max || reduction == Min ? reduction : Sum;
}

}  // namespace rlx
