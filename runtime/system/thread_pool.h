#pragma once

#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/cpu/context.h"
#include "runtime/system/cpu_spread.h"
#include "runtime/system/process.h"

namespace rlx::runtime {

/// Each thread starts on its own contiguous share of the tasks, so that consecutive kernels find
/// their data in the same core's cache, and then helps the others. The caller never waits for a
/// thread that has not started: one that wakes late finds the job closed.
///
/// Any number of threads may call `run`. While one job is on, other callers do theirs alone.
///
/// Threads start with the first job, so a model too small to share its work has none, and a forked
/// child starts its own. The work of one that the system refuses is done by the others.
class ThreadPool final : public cpu::Workers {
 public:
  static constexpr int kMaxThreads = 1024;
  static constexpr std::chrono::microseconds kDefaultSpin{500};

  /// `threads` counts the caller of `run`.
  explicit ThreadPool(int threads, std::chrono::microseconds spin = kDefaultSpin);
  ~ThreadPool() override;

  int count() const override { return static_cast<int>(shares_.size()); }
  void run(int64_t tasks, Task task, const void* closure) override;

 private:
  static constexpr size_t kCacheLine = 64;

  struct alignas(kCacheLine) Share {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
  };

  struct Helper {
    ThreadPool* pool;
    int worker;
    pthread_t thread{};
  };

  void start();
  void serve(int worker);
  uint32_t awaitJob(uint32_t lastJob);
  void drain(int worker);
  void publish(uint32_t job);

  std::chrono::microseconds spin_;
  std::vector<Share> shares_;
  CpuSpread spread_{0};
  /// That of the thread that made the pool, since the one that starts it may be pinned.
  std::optional<cpu_set_t> affinity_;
  std::vector<Helper> threads_;
  uint32_t startedIn_ = 0;  ///< The number of the process that has the threads.

  /// Odd while a job is open. Sleepers wait on it as a futex.
  alignas(kCacheLine) std::atomic<uint32_t> job_ = 0;
  std::atomic<bool> stopping_ = false;
  Task task_ = nullptr;
  const void* closure_ = nullptr;

  alignas(kCacheLine) std::atomic<int> helpers_ = 0;
  alignas(kCacheLine) std::atomic<int> sleepers_ = 0;
  Claim busy_;
};

}  // namespace rlx::runtime
