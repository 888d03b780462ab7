#include "runtime/system/thread_pool.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <thread>

#include "runtime/system/error.h"

namespace rlx::runtime {
namespace {

/// Spins between looks at the clock, or before giving the core to a thread that may need it.
constexpr int kSpinsPerRound = 256;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

bool isOpen(uint32_t job) {
  return job % 2 == 1;
}

}  // namespace

ThreadPool::ThreadPool(int threads, std::chrono::microseconds spin) : spin_(spin) {
  if (threads < 1 || threads > kMaxThreads) {
    fail(RLX_INVALID_ARGUMENT, "%d threads were asked for; the limit is %d", threads, kMaxThreads);
  }
  shares_ = std::vector<Share>(threads);
  spread_ = CpuSpread(threads);
  threads_.reserve(threads - 1);
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) affinity_ = allowed;
}

ThreadPool::~ThreadPool() {
  if (startedIn_ != processNumber()) return;
  stopping_ = true;
  publish(job_ + 1);
  for (const Helper& helper : threads_) pthread_join(helper.thread, nullptr);
}

void ThreadPool::start() {
  startedIn_ = processNumber();
  threads_.clear();
  job_ = 0;
  helpers_ = 0;
  sleepers_ = 0;
  const auto begin = [](void* argument) -> void* {
    const Helper& helper = *static_cast<const Helper*>(argument);
    const std::optional<cpu_set_t>& affinity = helper.pool->affinity_;
    if (affinity) sched_setaffinity(0, sizeof *affinity, &*affinity);
    helper.pool->serve(helper.worker);
    return nullptr;
  };
  for (int worker = 1; worker < count(); ++worker) {
    Helper& helper = threads_.emplace_back(Helper{this, worker});
    if (pthread_create(&helper.thread, nullptr, begin, &helper) == 0) continue;
    threads_.pop_back();
    return;
  }
}

void ThreadPool::publish(uint32_t job) {
  job_ = job;
  if (sleepers_ > 0) syscall(SYS_futex, &job_, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
}

void ThreadPool::run(int64_t tasks, Task task, const void* closure) {
  if (!busy_.tryTake()) {
    for (int64_t index = 0; index < tasks; ++index) task(closure, index, 0);
    return;
  }
  if (startedIn_ != processNumber()) start();
  const int64_t threads = count();
  for (int64_t worker = 0; worker < threads; ++worker) {
    shares_[worker].next.store((tasks * worker + threads - 1) / threads, std::memory_order_relaxed);
    shares_[worker].end = (tasks * (worker + 1) + threads - 1) / threads;
  }
  spread_.settle(0);
  task_ = task;
  closure_ = closure;
  const uint32_t job = job_.load(std::memory_order_relaxed) + 1;
  publish(job);
  drain(0);

  job_ = job + 1;
  for (int64_t spins = 1; helpers_ != 0; ++spins) {
    relax();
    if (spins % kSpinsPerRound == 0) std::this_thread::yield();
  }
  busy_.release();
}

void ThreadPool::drain(int worker) {
  const int threads = count();
  for (int step = 0; step < threads; ++step) {
    Share& share = shares_[(worker + step) % threads];
    while (share.next.load(std::memory_order_relaxed) < share.end) {
      const int64_t index = share.next.fetch_add(1, std::memory_order_relaxed);
      if (index < share.end) task_(closure_, index, worker);
    }
  }
}

uint32_t ThreadPool::awaitJob(uint32_t lastJob) {
  using Clock = std::chrono::steady_clock;
  Clock::time_point sleepAt = Clock::now() + spin_;
  while (true) {
    uint32_t job = 0;
    for (int spins = 0; spins < kSpinsPerRound; ++spins) {
      job = job_.load(std::memory_order_acquire);
      if (isOpen(job) && job != lastJob) return job;
      relax();
    }
    if (Clock::now() < sleepAt) {
      std::this_thread::yield();
      continue;
    }
    ++sleepers_;
    syscall(SYS_futex, &job_, FUTEX_WAIT_PRIVATE, job, nullptr, nullptr, 0);
    --sleepers_;
    sleepAt = Clock::now() + spin_;
  }
}

void ThreadPool::serve(int worker) {
  uint32_t job = 0;
  while (true) {
    job = awaitJob(job);
    if (stopping_) return;
    spread_.settle(worker);
    // Announce, then look again: either the caller sees this thread, or it sees the job closed.
    ++helpers_;
    if (job_ == job) drain(worker);
    --helpers_;
  }
}

}  // namespace rlx::runtime
