#include "runtime/execution/executor.h"

#include <cstring>
#include <ctime>

#include "runtime/device/device.h"
#include "runtime/plan/plan.h"
#include "runtime/system/error.h"

namespace rlx::runtime {
namespace {

constexpr int64_t kNanosecondsPerSecond = 1'000'000'000;

int64_t nanosecondsOn(clockid_t clock) {
  timespec time = {};
  clock_gettime(clock, &time);
  return time.tv_sec * kNanosecondsPerSecond + time.tv_nsec;
}

double secondsOn(clockid_t clock) {
  return static_cast<double>(nanosecondsOn(clock)) / kNanosecondsPerSecond;
}

}  // namespace

int64_t Supervisor::nanosecondsNow() {
  return nanosecondsOn(CLOCK_MONOTONIC);
}

void Supervisor::startRun() {
  if (timeoutSeconds_ > 0) deadlineSeconds_ = secondsOn(CLOCK_MONOTONIC) + timeoutSeconds_;
  poll();
}

void Supervisor::setTimeout(double seconds) {
  timeoutSeconds_ = seconds;
  setReason(kHasDeadline, seconds > 0);
}

void Supervisor::setProfiler(rlx_profiler profiler, void* user) {
  profiler_ = profiler;
  profilerUser_ = user;
  setReason(kProfiling, profiler != nullptr);
}

void Supervisor::setReason(unsigned reason, bool holds) {
  if (holds) {
    reasons_ |= reason;
  } else {
    reasons_ &= ~reason;
  }
}

bool Supervisor::isStopped() const {
  // The coarse clock is several times cheaper, and lags by a few milliseconds at most.
  return (reasons_ & kCancelled) != 0 ||
         (timeoutSeconds_ > 0 && secondsOn(CLOCK_MONOTONIC_COARSE) > deadlineSeconds_);
}

void Supervisor::throwIfStopped() {
  if (!isStopped()) return;
  if ((reasons_ & kCancelled) != 0) {
    setReason(kCancelled, false);
    fail(RLX_CANCELLED, "the run was cancelled");
  }
  fail(RLX_TIMED_OUT, "the run timed out after %g seconds", timeoutSeconds_);
}

Executor::Executor(const Plan& source, Buffers::Home home)
    : plan(source),
      dims(source.expressions(), source.root().symbols()->size()),
      buffers(source, home),
      offsets(source.root().buffers()->size()) {
  cpu.stopper = &supervisor;
}

void Executor::requirePlanUnchanged() const {
  if (plan.requireUnchanged(cpu.workers) != planRevision) plan.failChanged();
}

void Executor::fetch(void* target, const std::byte* source, int64_t bytes) {
  if (Device* device = buffers.device()) {
    device->fetch(target, source, bytes, supervisor);
  } else {
    std::memcpy(target, source, bytes);
  }
}

}  // namespace rlx::runtime
