#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

#include "runtime/execution/executor.h"

namespace rlx::runtime {

/// Asks until `isDone()`, or throws why the run must stop. A short wait spins. A longer one sleeps
/// between questions for a small share of its length so far, which is all that it can then lose.
template <typename IsDone>
void waitUntil(const IsDone& isDone, Supervisor& supervisor) {
  using std::chrono::nanoseconds;
  constexpr nanoseconds kSpin = std::chrono::milliseconds(2);
  constexpr nanoseconds kLongestSleep = std::chrono::milliseconds(1);
  constexpr int kShare = 128;
  for (const int64_t start = Supervisor::nanosecondsNow(); !isDone();) {
    supervisor.poll();
    const nanoseconds waited(Supervisor::nanosecondsNow() - start);
    if (waited > kSpin) std::this_thread::sleep_for(std::min(waited / kShare, kLongestSleep));
  }
}

}  // namespace rlx::runtime
