// What must notice a fork: a child has its parent's memory, but none of its other threads.
#pragma once

#include <atomic>
#include <cstdint>

namespace rlx::runtime {

extern uint32_t currentProcessNumber;

/// Never 0, and greater in a child than in its parent. Unlike getpid, it needs no system call.
inline uint32_t processNumber() {
  return currentProcessNumber;
}

/// A lock that nobody waits for. One that was held at a fork is free in the child.
class Claim {
 public:
  bool tryTake() {
    const uint32_t process = processNumber();
    return holder_.exchange(process, std::memory_order_acquire) != process;
  }
  void release() { holder_.store(0, std::memory_order_release); }
  bool isTaken() const { return holder_.load(std::memory_order_acquire) == processNumber(); }

 private:
  std::atomic<uint32_t> holder_ = 0;
};

/// Differs from call to call, and from process to process.
uint64_t seedFromSystem();

}  // namespace rlx::runtime
