#pragma once

#include <atomic>
#include <chrono>
#include <vector>

namespace rlx::runtime {

/// Keeps the threads of a pool on different CPUs without pinning them. Linux often wakes a thread
/// on its waker's CPU, and some kernels then leave both there for seconds while others idle.
class CpuSpread {
 public:
  explicit CpuSpread(int threads) : seats_(threads) {}

  /// Each thread calls it as it starts on a job. One that finds a thread of a lower number on its
  /// CPU moves to a free one, and keeps its affinity. So thread 0, the pool's caller, never moves.
  void settle(int thread);

 private:
  using Clock = std::chrono::steady_clock;

  struct Seat {
    std::atomic<int> cpu = -1;
    Clock::time_point lastMove;
  };

  void moveToFreeCpu() const;

  std::vector<Seat> seats_;
};

}  // namespace rlx::runtime
