// What reductions compute. Plans store these numbers, so the lists are append-only.
#pragma once

#include <cstdint>
#include <string_view>

namespace rlx {

/// Max and Min propagate NaN. Integer arithmetic wraps, and an integer Mean truncates.
enum class Reduction : uint8_t { Sum, Mean, Product, Max, Min, SumOfSquares, SumOfAbsolutes };

constexpr std::string_view nameOf(Reduction reduction) {
  switch (reduction) {
    case Reduction::Sum: return "sum";
    case Reduction::Mean: return "mean";
    case Reduction::Product: return "product";
    case Reduction::Max: return "max";
    case Reduction::Min: return "min";
    case Reduction::SumOfSquares: return "sum_of_squares";
    case Reduction::SumOfAbsolutes: return "sum_of_absolutes";
  }
  return "unknown";
}

constexpr bool isValid(Reduction reduction) {
  return reduction <= Reduction::SumOfAbsolutes;
}

/// Whether there are cumulative kernels for it.
constexpr bool hasRunningForm(Reduction reduction) {
  using enum Reduction;
  return reduction == Sum || reduction == Product || reduction == Max;
}

/// What combines the results of reducing parts of an axis. A Mean's parts are sums.
constexpr Reduction combinerOf(Reduction reduction) {
  using enum Reduction;
  return reduction == Product || reduction == Max || reduction == Min ? reduction : Sum;
}

}  // namespace rlx
