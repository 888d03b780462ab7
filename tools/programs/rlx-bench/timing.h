#pragma once

#include <cstdint>
#include <optional>

#include "rlx/rlx.hpp"

namespace rlx::tools {

/// Times are in seconds.
struct Timing {
  double median = 0;
  double least = 0;
  double p99 = 0;
  int64_t runs = 0;
  /// Heap allocations and growths of the arena. Empty where they can't be counted.
  std::optional<double> allocationsPerRun;
};

/// Call it before each run. A language model would otherwise find its whole prompt in its cache.
void dropCache(Session& session);

/// Runs the session at least once, and until `seconds` have passed.
Timing timeRuns(Session& session, double seconds);

}  // namespace rlx::tools
