// What every CPU kernel is given beside its tensors: an instruction set, threads and scratch.
#pragma once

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

inline constexpr int64_t kScratchAlignment = 64;

struct Context {
  Isa isa = Isa::Baseline;
  Workers* workers = nullptr;  ///< Null: the calling thread does everything.
  /// Aligned to kScratchAlignment, as large as the kernel's scratch function asked for, and of no
  /// particular content.
  std::byte* scratch = nullptr;

  int workerCount() const { return workers != nullptr ? workers->count() : 1; }
};

/// Calls `body(task, worker)` for each task. What a task computes must depend on shapes alone,
/// never on the worker or their count, so that results have the same bits on any number of threads.
/// Sharing costs about a microsecond: make one task of work that takes under five or so.
template <typename Body>
void parallelFor(const Context& context, int64_t tasks, const Body& body) {
  if (tasks <= 1 || context.workers == nullptr) {
    for (int64_t task = 0; task < tasks; ++task) body(task, 0);
    return;
  }
  const auto call = [](const void* closure, int64_t task, int worker) {
    (*static_cast<const Body*>(closure))(task, worker);
  };
  context.workers->run(tasks, call, &body);
}

}  // namespace rlx::cpu
