#include "runtime/device/staged.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "runtime/device/device.h"
#include "runtime/plan/plan.h"

namespace rlx::runtime {
namespace {

/// While it lives, the executor works as it does for a CPU plan.
class HostVisit {
 public:
  explicit HostVisit(Executor& executor)
      : executor_(executor),
        deviceHome_(executor.buffers.exchangeHome({executor.staging->arena.get()})),
        deviceScratch_(executor.cpu.scratch) {}
  HostVisit(const HostVisit&) = delete;
  HostVisit& operator=(const HostVisit&) = delete;
  ~HostVisit() {
    executor_.buffers.exchangeHome(deviceHome_);
    executor_.cpu.scratch = deviceScratch_;
  }

 private:
  Executor& executor_;
  Buffers::Home deviceHome_;
  std::byte* deviceScratch_;
};

class StagedThunk final : public Thunk {
 public:
  StagedThunk(const fb::Thunk& thunk, Loader& loader) {
    Executor& executor = loader.executor;
    if (!executor.staging->arena) executor.staging->arena = std::make_unique<Arena>();
    for (const uint32_t index : *thunk.reads()) add(executor, index, false);
    for (const uint32_t index : *thunk.writes()) add(executor, index, true);
    if (const fb::Loop* loop = thunk.kind_as_Loop()) {
      for (const fb::Carry* carry : *loop->carries()) {
        if (carry->handover() != fb::Handover::Swap) continue;
        add(executor, carry->current(), true);
        add(executor, carry->next(), true);
      }
    }
    const HostVisit visit(executor);
    inner_ = makeThunk(thunk, loader);
  }

  void bind(Binder& binder) override {
    // Its scratch lies on the host, so the stage must not hear of it.
    Binder hostBinder = binder;
    inner_->bind(hostBinder);
    scratchBytes_ = roundUp(hostBinder.scratchBytes(), kBufferAlignment);
    binder.countFlops(hostBinder.flops());
  }

  void run(Executor& executor) override {
    Device& device = *executor.buffers.device();
    std::byte* scratch = download(executor, device);
    for (Staged& staged : staged_) {
      staged.deviceAddress = std::exchange(staged.buffer->address, staged.hostAddress);
      staged.deviceHigh = staged.buffer->high;
    }
    try {
      const HostVisit visit(executor);
      executor.cpu.scratch = scratch;
      inner_->run(executor);
    } catch (...) {
      returnBuffers(executor);
      throw;
    }
    returnBuffers(executor);
    for (const Staged& staged : staged_) {
      const Buffer& buffer = *staged.buffer;
      if (!staged.isWritten) continue;
      device.copy(buffer.address + buffer.low, staged.hostAddress + buffer.low,
                  buffer.high - buffer.low);
    }
  }

 private:
  struct Staged {
    Buffer* buffer;
    bool isWeights = false;
    bool isWritten = false;
    std::byte* hostAddress = nullptr;
    int64_t hostCapacity = 0;  ///< Of a growable buffer, which keeps its memory on the host.
    std::byte* deviceAddress = nullptr;
    int64_t deviceHigh = 0;
  };

  void add(Executor& executor, uint32_t index, bool isWritten) {
    Buffer* buffer = &executor.buffers.at(index);
    auto staged = std::ranges::find(staged_, buffer, &Staged::buffer);
    if (staged == staged_.end()) staged = staged_.insert(staged, {buffer});
    const fb::Buffer& entry = *executor.plan.root().buffers()->Get(index);
    staged->isWeights = entry.kind() == fb::BufferKind::Weights;
    staged->isWritten = isWritten && !staged->isWeights;
    if (staged->isWeights) {
      staged->hostAddress = const_cast<std::byte*>(executor.plan.weights().data()) + entry.offset();
    }
  }

  static int64_t pinnedBytes(const Staged& staged) {
    if (staged.isWeights || staged.buffer->isGrowable) return 0;
    return roundUp(-staged.buffer->low, kBufferAlignment) +
           roundUp(staged.buffer->high, kBufferAlignment);
  }

  /// Results come too, as a thunk may write only a part of a buffer. Returns the scratch.
  std::byte* download(Executor& executor, Device& device) {
    int64_t total = scratchBytes_;
    for (const Staged& staged : staged_) total += pinnedBytes(staged);
    // This also ends the uploads of the last staged thunk, whose memory is about to be reused.
    device.wait(executor.supervisor);
    std::byte* next = executor.staging->pinned.reserve(device, MemoryKind::Pinned, total);
    for (Staged& staged : staged_) {
      const Buffer& buffer = *staged.buffer;
      if (staged.isWeights) continue;
      if (!buffer.isGrowable) {
        staged.hostAddress = next + roundUp(-buffer.low, kBufferAlignment);
        next += pinnedBytes(staged);
      } else if (staged.hostAddress == nullptr || staged.hostCapacity < buffer.high) {
        staged.hostAddress = executor.staging->arena->takeFromBack(buffer.high);
        staged.hostCapacity = buffer.high;
      }
      device.copy(staged.hostAddress + buffer.low, buffer.address + buffer.low,
                  buffer.high - buffer.low);
    }
    device.wait(executor.supervisor);
    return next;
  }

  void returnBuffers(Executor& executor) {
    for (Staged& staged : staged_) {
      staged.hostAddress = std::exchange(staged.buffer->address, staged.deviceAddress);
      if (!staged.buffer->isGrowable) continue;
      staged.hostCapacity = std::exchange(staged.buffer->high, staged.deviceHigh);
    }
    for (const Staged& staged : staged_) {
      if (staged.hostCapacity <= staged.buffer->high) continue;
      staged.buffer->address = executor.buffers.arena().takeFromBack(staged.hostCapacity);
      staged.buffer->high = staged.hostCapacity;
    }
  }

  std::unique_ptr<Thunk> inner_;
  std::vector<Staged> staged_;
  int64_t scratchBytes_ = 0;
};

}  // namespace

std::unique_ptr<Thunk> makeStagedThunk(const fb::Thunk& thunk, Loader& loader) {
  return std::make_unique<StagedThunk>(thunk, loader);
}

}  // namespace rlx::runtime
