// What every CPU kernel is given beside its tensors: an instruction set, threads and scratch.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace rlx::cpu {

/// Baseline is SSE2 on x86, and the compiler's own target elsewhere.
enum class Isa : uint8_t { Baseline, Avx2, Avx512 };
inline constexpr int kIsaCount = 3;

/// The best instruction set that this CPU runs, capped by the environment variable RLX_ISA
/// (`baseline`, `avx2` or `avx512`).
Isa bestIsa();
const char* nameOf(Isa isa);

/// Threads that kernels share their work with.
class Workers {
 public:
  using Task = void (*)(const void* closure, int64_t task, int worker);

  /// Threads that may take part in `run`, the calling one included.
  virtual int count() const = 0;
  /// Calls `task` once for each number below `tasks`, and returns when all have ended. Calls that
  /// overlap in time have different `worker` numbers, below count(). Tasks must not throw or nest.
  virtual void run(int64_t tasks, Task task, const void* closure) = 0;

  virtual ~Workers() = default;
};

/// Tells kernels when to give up. One that does returns early with results of no particular
/// content, so its caller must ask again before it uses them. Any thread may ask.
class Stopper {
 public:
  /// Once it is true, it stays so until the kernel has returned.
  bool mustStop() const { return reasons_.load(std::memory_order_relaxed) != 0 && isStopped(); }

 protected:
  ~Stopper() = default;
  virtual bool isStopped() const = 0;

  /// While it is 0, nothing stops.
  std::atomic<unsigned> reasons_ = 0;
};

inline constexpr int64_t kScratchAlignment = 64;

struct Context {
  Isa isa = Isa::Baseline;
  Workers* workers = nullptr;  ///< Null: the calling thread does everything.
  /// Aligned to kScratchAlignment, as large as the kernel's scratch function asked for, and of no
  /// particular content.
  std::byte* scratch = nullptr;
  const Stopper* stopper = nullptr;

  /// `parallelFor` asks between tasks. A task that can take more than some milliseconds, or that
  /// does more than pass over its tensors, asks too. It may cost a look at the clock.
  bool mustStop() const { return stopper != nullptr && stopper->mustStop(); }
  int workerCount() const { return workers != nullptr ? workers->count() : 1; }
};

/// For a loop whose steps may be too short to ask a context in each.
class StopPoll {
 public:
  explicit StopPoll(const Context& context) : context_(context) {}

  /// `work` counts about the elements that a step touches.
  bool mustStopAfter(int64_t work) {
    workLeft_ -= work;
    if (workLeft_ > 0) [[likely]]
      return false;
    if (context_.mustStop()) return true;
    workLeft_ = kWorkPerPoll;
    return false;
  }

 private:
  static constexpr int64_t kWorkPerPoll = 65536;

  const Context& context_;
  int64_t workLeft_ = kWorkPerPoll;
};

/// Calls `body(task, worker)` for each task, unless the context must stop.
/// What a task computes must depend on shapes alone,
/// never on the worker or their count, so that results have the same bits on any number of threads.
/// Sharing costs about a microsecond: make one task of work that takes under five or so.
template <typename Body>
void parallelFor(const Context& context, int64_t tasks, const Body& body) {
  if (tasks <= 1 || context.workers == nullptr) {
    for (int64_t task = 0; task < tasks && (task == 0 || !context.mustStop()); ++task) {
      body(task, 0);
    }
    return;
  }
  struct Job {
    const Body& body;
    const Stopper* stopper;
  };
  const auto call = [](const void* closure, int64_t task, int worker) {
    const Job& job = *static_cast<const Job*>(closure);
    if (job.stopper == nullptr || !job.stopper->mustStop()) job.body(task, worker);
  };
  const Job job{body, context.stopper};
  context.workers->run(tasks, call, &job);
}

}  // namespace rlx::cpu
