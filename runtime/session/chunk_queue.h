#pragma once

#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <vector>

#include "kernels/shape.h"
#include "rlx/rlx.h"

namespace rlx::runtime {

class Supervisor;

/// A bounded queue of tensors between the application and a run. Its slots keep their memory, so
/// nothing is allocated once each has held a chunk of the size. rlx/host.h states the contracts.
class ChunkQueue {
 public:
  explicit ChunkQueue(size_t capacity) : slots_(capacity) {}

  // An Infeed: the application pushes and closes, and the run receives.
  void push(const rlx_tensor& chunk, int64_t bytes, double timeoutSeconds);
  void close();
  /// False, with `target` untouched, at the end of the stream.
  bool receive(std::byte* target, Supervisor& supervisor);

  // An Outfeed: the run sends, and the application pops.
  void send(const rlx_tensor& chunk, int64_t bytes, Supervisor& supervisor);
  rlx_tensor pop(double timeoutSeconds);

  void startRun();
  void endInfeed(bool succeeded);
  void endOutfeed(bool succeeded);

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Chunk {
    rlx_dtype dtype = RLX_FLOAT32;
    size_t rank = 0;
    AxisArray shape{};
    std::vector<std::byte> bytes;
    bool followsFailure = false;  ///< The chunks before it are those of a run that failed.
  };

  template <typename Predicate>
  void waitFor(Lock& lock, double timeoutSeconds, const Predicate& isReady);
  template <typename Predicate>
  void waitInRun(Lock& lock, Supervisor& supervisor, const Predicate& isReady);
  bool hasRoom() const { return added_ - taken_ < slots_.size(); }
  void add(const rlx_tensor& chunk, int64_t bytes);
  Chunk& take();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Chunk> slots_;
  Chunk popped_;
  uint64_t added_ = 0;
  uint64_t taken_ = 0;
  uint64_t runsEnded_ = 0;
  bool hasFailed_ = false;  ///< The last run.
  bool hasEnd_ = false;     ///< The stream ends after `end_` chunks in all.
  uint64_t end_ = 0;
  bool owesFailure_ = false;  ///< A failed run left chunks, and no later one has been added.
};

}  // namespace rlx::runtime
