#include "tools/programs/rlx-bench/timing.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "tools/programs/cli/stopwatch.h"
#include "tools/programs/rlx-bench/allocation_count.h"

namespace rlx::tools {
namespace {

/// Evenly spaced samples of a series of any length, in bounded memory.
class Samples {
 public:
  void add(double value) {
    if (seen_++ % spacing_ != 0) return;
    if (values_.size() == kCapacity) {
      for (size_t index = 0; index < kCapacity / 2; ++index) values_[index] = values_[2 * index];
      values_.resize(kCapacity / 2);
      spacing_ *= 2;
    }
    values_.push_back(value);
  }

  /// Interpolated between neighbours, as NumPy's. It ends the series.
  double quantile(double fraction) {
    const double position = fraction * static_cast<double>(values_.size() - 1);
    const auto below = static_cast<size_t>(position);
    const size_t above = std::min(below + 1, values_.size() - 1);
    std::ranges::sort(values_);
    return values_[below] + (values_[above] - values_[below]) * (position - below);
  }

 private:
  static constexpr size_t kCapacity = size_t{1} << 16U;
  std::vector<double> values_;
  int64_t seen_ = 0;
  int64_t spacing_ = 1;
};

}  // namespace

void dropCache(Session& session) {
  if (session.stats().cache_bytes > 0) session.resetState();
}

Timing timeRuns(Session& session, double seconds) {
  Timing timing = {.least = std::numeric_limits<double>::infinity()};
  Samples samples;
  int64_t allocations = -session.stats().arena_growths;
  const Stopwatch whole;
  do {
    dropCache(session);
    const int64_t allocationsBefore = allocationCount();
    const Stopwatch run;
    session.run();
    const double duration = run.seconds();
    allocations += allocationCount() - allocationsBefore;
    samples.add(duration);
    timing.least = std::min(timing.least, duration);
    ++timing.runs;
  } while (whole.seconds() < seconds);
  allocations += session.stats().arena_growths;

  timing.median = samples.quantile(0.5);
  timing.p99 = samples.quantile(0.99);
  if (allocationsAreCounted()) {
    timing.allocationsPerRun = static_cast<double>(allocations) / static_cast<double>(timing.runs);
  }
  return timing;
}

}  // namespace rlx::tools
