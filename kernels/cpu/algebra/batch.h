#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <optional>

#include "kernels/cpu/context.h"
#include "kernels/shape.h"

namespace rlx::cpu {

/// Calls `body(matrix, worker)`, which says whether it succeeded, for each of `count` matrices that
/// take about `flops` each. Gives the first for which it didn't.
template <typename Body>
std::optional<int64_t> forEachMatrix(const Context& context, int64_t count, double flops,
                                     const Body& body) {
  constexpr double kFlopsPerTask = 20'000;
  constexpr double kFlopsOfACall = 100;
  if (count == 1) return body(0, 0) ? std::nullopt : std::optional<int64_t>(0);
  const auto perTask = static_cast<int64_t>(kFlopsPerTask / (flops + kFlopsOfACall)) + 1;
  std::atomic<int64_t> firstFailure = count;
  parallelFor(context, divideRoundingUp(count, perTask), [&](int64_t task, int worker) {
    const int64_t end = std::min(count, (task + 1) * perTask);
    int64_t matrix = task * perTask;
    while (matrix < end && body(matrix, worker)) ++matrix;
    if (matrix == end) return;
    int64_t known = firstFailure;
    while (matrix < known && !firstFailure.compare_exchange_weak(known, matrix)) {
    }
  });
  return firstFailure < count ? std::optional(firstFailure.load()) : std::nullopt;
}

}  // namespace rlx::cpu
