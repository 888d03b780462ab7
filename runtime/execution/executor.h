#pragma once

#include <atomic>
#include <cstdint>

#include "kernels/cpu/context.h"
#include "rlx/rlx.h"
#include "runtime/execution/arena_offsets.h"
#include "runtime/execution/buffers.h"
#include "runtime/execution/dims.h"

namespace rlx::runtime {

/// Whatever interrupts the plain run of thunks: cancellation, a deadline or a profiler.
class alignas(64) Supervisor final : public cpu::Stopper {
 public:
  /// The one test on the fast path.
  bool needsAttention() const { return reasons_.load(std::memory_order_relaxed) != 0; }
  /// Throws if the run was cancelled or is past its deadline. A kernel may then have given up, so
  /// it is called before each thunk, and before a run's results or its errors are believed.
  void poll() {
    if (needsAttention()) throwIfStopped();
  }

  void startRun();
  void cancel() { reasons_ |= kCancelled; }
  void setTimeout(double seconds);
  void setProfiler(rlx_profiler profiler, void* user);

  bool isProfiling() const { return profiler_ != nullptr; }
  void report(const rlx_thunk_event& event) const { profiler_(profilerUser_, &event); }
  static int64_t nanosecondsNow();

 private:
  static constexpr unsigned kCancelled = 1;
  static constexpr unsigned kHasDeadline = 2;
  static constexpr unsigned kProfiling = 4;

  bool isStopped() const override;
  void throwIfStopped();
  void setReason(unsigned reason, bool holds);

  double timeoutSeconds_ = 0;
  double deadlineSeconds_ = 0;
  rlx_profiler profiler_ = nullptr;
  void* profilerUser_ = nullptr;
};

class Endpoints;
class KeptCache;
class NativeCode;
struct Staging;
class StringPool;

/// The state of a session that thunks run against.
struct Executor {
  Executor(const Plan& source, Buffers::Home home);

  /// Gives the host a few bytes of a buffer. On a device it waits for all that is enqueued.
  void fetch(void* target, const std::byte* source, int64_t bytes);
  template <typename T>
  T fetch(const std::byte* source) {
    if (buffers.device() == nullptr) return *reinterpret_cast<const T*>(source);
    T value;
    fetch(&value, source, sizeof value);
    return value;
  }

  /// Throws if the plan's file has been written to since the run began. It is called before the
  /// application is shown anything that the run computed.
  void requirePlanUnchanged() const;

  const Plan& plan;
  uint64_t planRevision = 0;
  /// Its scratch is that of the running stage.
  cpu::Context cpu;
  Dims dims;
  Buffers buffers;
  ArenaOffsets offsets;
  Supervisor supervisor;
  uint64_t seed = 0;
  /// The arena offset at which the running schedule's memory starts.
  int64_t floor = 0;
  /// Changes when the caller offers other memory for an output.
  uint64_t offerEpoch = 0;
  Endpoints* endpoints = nullptr;
  StringPool* strings = nullptr;
  KeptCache* cache = nullptr;
  const NativeCode* nativeCode = nullptr;  ///< Null unless the session may run it.
  bool hasRunNativeCode = false;
  /// These serve a device plan.
  void* stream = nullptr;
  Staging* staging = nullptr;
  bool isRecording = false;
};

}  // namespace rlx::runtime
