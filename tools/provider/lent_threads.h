#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "kernels/cpu/context.h"
#include "tools/provider/ort_api.h"

namespace rlx::provider {

/// Shares a kernel's work among ONNX Runtime's own threads. So the session's options for them hold,
/// and no second pool spins against them. It serves one run at a time.
class LentThreads final : public cpu::Workers {
 public:
  LentThreads();

  /// ONNX Runtime doesn't tell how many it has, so this is only a bound.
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

}  // namespace rlx::provider
