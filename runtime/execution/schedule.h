#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "runtime/device/replay_cache.h"
#include "runtime/execution/thunk.h"

namespace rlx::fb {
struct Stage;
struct Schedule;
}  // namespace rlx::fb

namespace rlx::runtime {

/// Thunks that are bound together, and the buffers that they lay out.
///
/// A stage stays bound until one of its symbols changes or the stage that precedes it (in its
/// schedule, or around it) is bound again. So no thunk outlives the sizes it was checked against.
class Stage {
 public:
  Stage(const fb::Stage& source, Loader& loader);

  /// Binds and places it, as far as that is needed. `predecessor` is the generation of the stage
  /// before it.
  void enter(Executor& executor, uint64_t predecessor);

  /// It must have been entered.
  void run(Executor& executor) {
    if (isOnDevice_) [[unlikely]]
      return runOnDevice(executor);
    runSteps(steps_, executor);
  }

  /// Whether a run of it only enqueues work on a device, checks no size, and depends on no symbol
  /// that a thunk of the stage around it defines.
  bool isRecordable() const;
  /// Whether, as it is bound now, a run of it only enqueues work on a device.
  bool onlyEnqueues() const;
  /// Of all that a recording of it would freeze. It must have been entered.
  Fingerprint fingerprint(const Executor& executor) const {
    return fingerprintOf(0, steps_.size(), executor);
  }
  size_t thunkCount() const { return steps_.size(); }

  uint32_t number() const { return number_; }
  /// Changes whenever it is bound.
  uint64_t generation() const { return generation_; }
  bool isBoundAfter(uint64_t predecessor) const {
    return isBound_ && predecessor == boundPredecessor_;
  }
  /// Lets the stages from this one up to `endStage` use its buffers.
  void closeScope(uint32_t endStage);

 private:
  struct Step {
    std::unique_ptr<Thunk> thunk;
    uint32_t number;
    uint32_t origin;
    int64_t flops = 0;
    int64_t bytes = 0;
  };
  /// What a stage on a device keeps for each step.
  struct DeviceStep {
    std::vector<const Buffer*> buffers;    ///< Those that it uses and that can move.
    std::unique_ptr<ReplayCache> replays;  ///< Of the recordable steps from this one on.
  };
  struct Placed {
    Buffer* buffer;
    uint32_t index;
    uint32_t bytesExpression;
    std::vector<uint32_t> above;
  };
  struct Watched {
    uint32_t symbol;
    int64_t boundValue = 0;
  };

  static void runSteps(std::span<const Step> steps, Executor& executor) {
    const Step* step = steps.data();
    try {
      for (const Step* end = step + steps.size(); step != end; ++step) {
        if (executor.supervisor.needsAttention()) [[unlikely]] {
          runSupervised(*step, executor);
        } else {
          step->thunk->run(executor);
        }
      }
    } catch (Error& error) {
      locate(error, *step, executor);
      throw;
    }
  }

  // In schedule_on_device.cc.
  void listDeviceSteps(Executor& executor);
  void runOnDevice(Executor& executor);
  Fingerprint fingerprintOf(size_t begin, size_t end, const Executor& executor) const;
  void replaySteps(size_t begin, size_t end, Executor& executor);

  void claimBuffers(Loader& loader);
  bool isCurrent(const Executor& executor, uint64_t predecessor) const;
  void bind(Executor& executor, uint64_t predecessor);
  void check(Executor& executor) const;
  void measure(Executor& executor);
  void layOut(Executor& executor, int64_t base);
  void place(Executor& executor);
  static void runSupervised(const Step& step, Executor& executor);
  static void locate(Error& error, const Step& step, const Executor& executor);

  const fb::Stage* source_;
  uint32_t number_;
  std::vector<Step> steps_;
  std::vector<Placed> placed_;
  std::vector<uint32_t> above_;
  std::vector<Watched> watched_;

  bool isOnDevice_;
  std::vector<DeviceStep> deviceSteps_;
  Fingerprint boundSymbols_;

  bool isBound_ = false;
  uint64_t generation_ = 0;
  uint64_t boundPredecessor_ = 0;
  int64_t tensorsEnd_ = 0;  ///< An offset in the arena.
  int64_t scratchBytes_ = 0;
  int64_t laidOutBase_ = -1;
  const std::byte* placedFront_ = nullptr;
  uint64_t placedOfferEpoch_ = 0;
};

/// Stages that run one after the other.
class Schedule {
 public:
  Schedule(uint32_t index, Loader& loader);

  /// The stages of this schedule and of those nested in it.
  StageRange scope() const { return scope_; }
  const Stage& lastStage() const { return stages_.back(); }
  /// Whether its first stage has been bound since it was last invalidated.
  bool isBound() const { return stages_.front().isBoundAfter(generation_); }
  bool hasOneStage() const { return stages_.size() == 1; }

  /// Its owner calls this when it is bound, so that the stages are bound again in turn.
  void invalidate() { ++generation_; }

  /// While it lives, the executor is inside the schedule.
  class Visit {
   public:
    Visit(Schedule& schedule, Executor& executor);
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;
    ~Visit();

    /// Enters the first stage without running it.
    Stage& enterFirst();
    void runAll();

   private:
    Schedule& schedule_;
    Executor& executor_;
    int64_t outerFloor_;
    std::byte* outerScratch_;
  };

 private:
  std::vector<Stage> stages_;
  std::vector<uint32_t> above_;
  StageRange scope_;
  uint64_t generation_ = 0;
};

/// Gives an arena buffer or a window, which must have no owner yet, to the stages in `scope`.
Buffer& claimBuffer(Loader& loader, uint32_t index, StageRange scope);

}  // namespace rlx::runtime
