#include "runtime/system/cpu_spread.h"

#include <sched.h>

#include <algorithm>

namespace rlx::runtime {

void CpuSpread::settle(int thread) {
  const int cpu = sched_getcpu();
  Seat& own = seats_[thread];
  // Written only when it changes, so that every core keeps its copy of the seats.
  if (own.cpu.load(std::memory_order_relaxed) != cpu) own.cpu.store(cpu, std::memory_order_relaxed);
  const bool isTaken = std::any_of(seats_.begin(), seats_.begin() + thread, [&](const Seat& seat) {
    return seat.cpu.load(std::memory_order_relaxed) == cpu;
  });
  if (!isTaken) return;
  // On a crowded machine the scheduler may have good reasons to undo a move.
  constexpr std::chrono::milliseconds kPause{5};
  const Clock::time_point now = Clock::now();
  if (now - own.lastMove < kPause) return;
  own.lastMove = now;
  moveToFreeCpu();
  own.cpu.store(sched_getcpu(), std::memory_order_relaxed);
}

void CpuSpread::moveToFreeCpu() const {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  cpu_set_t vacant = allowed;
  for (const Seat& seat : seats_) {
    const int cpu = seat.cpu.load(std::memory_order_relaxed);
    if (cpu >= 0 && cpu < CPU_SETSIZE) CPU_CLR(cpu, &vacant);
  }
  if (CPU_COUNT(&vacant) > 0 && sched_setaffinity(0, sizeof vacant, &vacant) == 0) {
    sched_setaffinity(0, sizeof allowed, &allowed);
  }
}

}  // namespace rlx::runtime
