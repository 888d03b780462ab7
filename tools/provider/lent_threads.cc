#include "tools/provider/lent_threads.h"

#include <algorithm>
#include <chrono>
#include <thread>

namespace rlx::provider {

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
  using namespace std::chrono;
  struct RollCall {
    std::vector<std::thread::id> threads = std::vector<std::thread::id>(runtime::usableCores());
    std::atomic<size_t> answers = 0;
    steady_clock::time_point end = steady_clock::now() + milliseconds(3);
  } call;
  // Each waits, so that it can't also take the task of a thread that is still waking.
  const auto answer = [](void* shared, size_t index) {
    RollCall& own = *static_cast<RollCall*>(shared);
    own.threads[index] = std::this_thread::get_id();
    ++own.answers;
    while (own.answers < own.threads.size() && steady_clock::now() < own.end) {
      std::this_thread::sleep_for(microseconds(100));
    }
  };
  check(ort().KernelContext_ParallelFor(context, answer, call.threads.size(), 0, &call));
  std::ranges::sort(call.threads);
  return static_cast<int>(std::ranges::unique(call.threads).begin() - call.threads.begin());
}

int ThreadCensus::count() const {
  const int seen = seen_;
  return seen > 0 ? seen : cores_;
}

void ThreadCensus::noteRun(const OrtKernelContext* context, Duration time) {
  const Duration wait = wait_;
  if (seen_ >= cores_ || Duration(waited_.fetch_add(time.count())) + time < wait) return;
  if (Duration(waited_.exchange(0)) < wait) return;  // Another run counts.
  wait_ = std::min(2 * wait, kLongestWait);
  seen_ = std::max(threadsSeenIn(context), seen_.load());
}

}  // namespace rlx::provider
