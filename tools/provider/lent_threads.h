#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <vector>

#include "kernels/cpu/context.h"
#include "runtime/system/system_limits.h"
#include "tools/provider/ort_api.h"

namespace rlx::provider {

/// Shares a kernel's work among ONNX Runtime's own threads. So the session's options for them hold,
/// and no second pool spins against them. It serves one run at a time.
class LentThreads final : public cpu::Workers {
 public:
  /// It works with any number of ONNX Runtime's threads, and best with `count`.
  explicit LentThreads(int count) : shares_(count) {}

  int count() const override { return static_cast<int>(shares_.size()); }
  void run(int64_t tasks, Task task, const void* closure) override;

  /// Null between runs.
  void borrowFrom(const OrtKernelContext* context) { context_ = context; }

 private:
  struct alignas(64) Share {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
  };

  void drain(size_t worker);

  const OrtKernelContext* context_ = nullptr;
  std::vector<Share> shares_;
  size_t shareCount_ = 0;
  std::atomic<bool> isDrained_ = false;
  Task task_ = nullptr;
  const void* closure_ = nullptr;
};

/// How many of ONNX Runtime's threads are seen at work within a few milliseconds.
int threadsSeenIn(const OrtKernelContext* context);

/// Learns how many threads ONNX Runtime has, which it doesn't tell. Kernels need to know: they cut
/// work so that each thread finds its share of the weights in its cache. Any thread may use it.
class ThreadCensus {
 public:
  using Duration = std::chrono::nanoseconds;

  /// The most that were ever seen or, before any were counted, the cores.
  int count() const;
  /// After a run that took so long. Counts now and then, since threads may be busy elsewhere.
  void noteRun(const OrtKernelContext* context, Duration time);

 private:
  /// Of running. Counting then takes a few hundredths of the time at first, and ever less.
  static constexpr Duration kFirstWait = std::chrono::milliseconds(100);
  static constexpr Duration kLongestWait = std::chrono::seconds(10);

  const int cores_ = runtime::usableCores();
  std::atomic<int> seen_ = 0;
  std::atomic<Duration::rep> waited_ = 0;
  std::atomic<Duration> wait_ = kFirstWait;
};

}  // namespace rlx::provider
