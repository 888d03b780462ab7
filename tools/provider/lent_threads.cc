#include "tools/provider/lent_threads.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "runtime/system/system_limits.h"

namespace rlx::provider {

LentThreads::LentThreads() : shares_(runtime::usableCores()) {}

void LentThreads::run(int64_t tasks, Task task, const void* closure) {
  const int64_t count = std::min<int64_t>(tasks, std::ssize(shares_));
  for (int64_t worker = 0; worker < count; ++worker) {
    shares_[worker].next.store(tasks * worker / count, std::memory_order_relaxed);
    shares_[worker].end = tasks * (worker + 1) / count;
  }
  shareCount_ = count;
  task_ = task;
  closure_ = closure;
  isDrained_ = false;
  if (context_ != nullptr && count > 1) {
    const auto serve = [](void* self, size_t worker) {
      static_cast<LentThreads*>(self)->drain(worker);
    };
    const Owned<OrtStatus> ignored(
        ort().KernelContext_ParallelFor(context_, serve, count, 0, this));
  }
  drain(0);
}

/// Each starts on a contiguous share of its own, and then helps the others.
void LentThreads::drain(size_t worker) {
  if (isDrained_.load(std::memory_order_relaxed)) return;
  for (size_t step = 0; step < shareCount_; ++step) {
    Share& share = shares_[(worker + step) % shareCount_];
    while (share.next.load(std::memory_order_relaxed) < share.end) {
      const int64_t index = share.next.fetch_add(1, std::memory_order_relaxed);
      if (index < share.end) task_(closure_, index, static_cast<int>(worker));
    }
  }
  isDrained_.store(true, std::memory_order_relaxed);
}

int threadsSeenIn(const OrtKernelContext* context) {
  std::vector<std::thread::id> threads(runtime::usableCores());
  const auto note = [](void* list, size_t index) {
    static_cast<std::thread::id*>(list)[index] = std::this_thread::get_id();
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  };
  check(ort().KernelContext_ParallelFor(context, note, threads.size(), 0, threads.data()));
  std::ranges::sort(threads);
  return static_cast<int>(std::ranges::unique(threads).begin() - threads.begin());
}

}  // namespace rlx::provider
