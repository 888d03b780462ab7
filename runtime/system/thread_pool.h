#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <thread>
#include <vector>

#include "kernels/cpu/context.h"
#include "runtime/system/cpu_spread.h"

namespace rlx::runtime {

/// Each thread starts on its own contiguous share of the tasks, so that consecutive kernels find
/// their data in the same core's cache, and then helps the others. The caller never waits for a
/// thread that has not started: one that wakes late finds the job closed.
///
/// Any number of threads may call `run`. While one job is on, other callers do theirs alone.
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

  void serve(int worker);
  uint32_t awaitJob(uint32_t lastJob);
  void drain(int worker);
  void publish(uint32_t job);
  void stop();

  std::chrono::microseconds spin_;
  std::vector<Share> shares_;
  CpuSpread spread_{0};
  std::vector<std::thread> threads_;

  /// Odd while a job is open. Sleepers wait on it as a futex.
  alignas(kCacheLine) std::atomic<uint32_t> job_ = 0;
  std::atomic<bool> stopping_ = false;
  Task task_ = nullptr;
  const void* closure_ = nullptr;

  alignas(kCacheLine) std::atomic<int> helpers_ = 0;
  alignas(kCacheLine) std::atomic<int> sleepers_ = 0;
  std::atomic<bool> busy_ = false;
};

}  // namespace rlx::runtime
