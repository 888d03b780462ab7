#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "kernels/cpu/context.h"
#include "kernels/shape.h"

namespace rlx::cpu {

/// Workers share the matrices of a batch, or the products inside a single matrix.
struct BatchScratch {
  int64_t count = 0;
  int64_t productBytes = 0;  ///< For each worker.
  int64_t matrixBytes = 0;   ///< For each matrix that is being worked on.

  int64_t bytes(int workerCount) const {
    return productBytes * workerCount + matrixBytes * (count > 1 ? workerCount : 1);
  }
};

/// Calls `body(matrix, context for its products, its own memory)`, which says whether it succeeded,
/// for each matrix. They take about `flops` each. Gives the first for which it didn't.
template <typename Body>
std::optional<int64_t> forEachMatrix(const Context& context, const BatchScratch& scratch,
                                     double flops, const Body& body) {
  constexpr double kFlopsPerTask = 20'000;
  constexpr double kFlopsOfACall = 100;
  const int64_t count = scratch.count;
  if (count == 1) {
    std::byte* memory = context.scratch + scratch.productBytes * context.workerCount();
    return body(0, context, memory) ? std::nullopt : std::optional<int64_t>(0);
  }
  const auto perTask = static_cast<int64_t>(kFlopsPerTask / (flops + kFlopsOfACall)) + 1;
  std::atomic<int64_t> firstFailure = count;
  parallelFor(context, divideRoundingUp(count, perTask), [&](int64_t task, int worker) {
    const Context alone{
        .isa = context.isa,
        .scratch = context.scratch + worker * (scratch.productBytes + scratch.matrixBytes),
        .stopper = context.stopper};
    const int64_t end = std::min(count, (task + 1) * perTask);
    int64_t matrix = task * perTask;
    while (matrix < end && body(matrix, alone, alone.scratch + scratch.productBytes)) ++matrix;
    if (matrix == end) return;
    int64_t known = firstFailure;
    while (matrix < known && !firstFailure.compare_exchange_weak(known, matrix)) {
    }
  });
  return firstFailure < count ? std::optional(firstFailure.load()) : std::nullopt;
}

}  // namespace rlx::cpu
