// What a loadable module supplies so that the one executor can run a plan on a device.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "runtime/execution/arena.h"

namespace rlx::fb {
struct Launch;
struct Thunk;
}  // namespace rlx::fb

namespace rlx::runtime {

class Plan;
class Supervisor;
class Thunk;
struct Loader;

/// Why a thunk ran on a plain kernel, many times slower than a library's. Null if it didn't.
using SlowPath = const char*;

enum class MemoryKind : uint8_t { Device, Pinned, Pageable };

/// Work that can be enqueued again, on the addresses and sizes that it was recorded with.
class Recording {
 public:
  virtual ~Recording() = default;
  virtual void replay() = 0;
};

/// A loop that the device itself decides to go on with. Its addresses are the device's.
struct DeviceLoop {
  const std::byte* condition;  ///< One bool, or null.
  /// Holds the int64 number of the first trip, and receives that of each later one.
  std::byte* trip;
  int64_t maxTrips;
};

/// A kernel that came with the model, with its block and its shared memory settled.
class DeviceKernel {
 public:
  using Grid = std::array<uint32_t, 3>;

  virtual ~DeviceKernel() = default;
  /// In bytes, as its code declares them.
  virtual std::vector<size_t> parameterSizes() const = 0;
  /// Enqueues it, and may be recorded. Each argument points to a value that is read at once.
  virtual void launch(const Grid& grid, void** arguments) = 0;
};

/// One session's queue of work on a device, and its memory there. The host never dereferences a
/// device address. Every function may throw Error.
class Device : public AddressSpace {
 public:
  /// Between these it is the calling thread's device, as it must be for its thunks to be made,
  /// bound, run and destroyed. They nest, and DeviceScope pairs them.
  virtual void enter() noexcept = 0;
  virtual void leave() noexcept = 0;
  /// Before the first work of a run.
  virtual void activate() = 0;
  /// The device's copy of the plan's weight segment.
  virtual std::byte* weights() = 0;
  /// A thunk whose `run` only enqueues. Null for the kinds that the executor has on every target.
  virtual std::unique_ptr<Thunk> makeThunk(const fb::Thunk& thunk, Loader& loader) = 0;
  /// Of the last run of the plan's thunk of that number.
  virtual SlowPath slowPathOf(size_t thunk) const = 0;
  /// Throws where the device can't run it. The device must outlive it.
  virtual std::unique_ptr<DeviceKernel> loadKernel(const fb::Launch& launch) = 0;
  /// What the application's functions enqueue their work on. Never null.
  virtual void* stream() = 0;

  virtual MemoryKind kindOf(const void* address) = 0;
  /// Device or pinned memory. Releasing it waits for the work that may use it.
  virtual std::shared_ptr<std::byte> allocate(MemoryKind kind, int64_t bytes) = 0;

  /// Enqueues a copy between memory of any kinds.
  virtual void copy(void* target, const void* source, int64_t bytes) = 0;
  /// Enqueues a write of bytes that are read before it returns. It may be recorded.
  virtual void store(void* target, const void* source, int64_t bytes) = 0;
  /// Waits, as below, and then gives the host a few bytes of device memory.
  virtual void fetch(void* target, const void* source, int64_t bytes, Supervisor& supervisor) = 0;
  /// Returns when the queue is empty. Throws what a kernel reported, or why the run must stop.
  virtual void wait(Supervisor& supervisor) = 0;
  /// After a failure: stops loops, empties the queue and forgets what kernels reported.
  virtual void abandon() noexcept = 0;
  /// Restarts the device's random streams.
  virtual void setSeed(uint64_t seed) noexcept = 0;

  /// Collects what `enqueue` enqueues, and runs none of it. Fails with RLX_RUN_FAILED, and stays
  /// usable, where that can't be recorded.
  virtual std::unique_ptr<Recording> record(const std::function<void()>& enqueue) = 0;
  /// Inside `record`: collects a loop, every trip of which does what `enqueueTrip` enqueues.
  virtual void recordLoop(const DeviceLoop& loop, const std::function<void()>& enqueueTrip) = 0;
};

/// While it lives, the device is the calling thread's. A null one changes nothing.
class DeviceScope {
 public:
  explicit DeviceScope(Device* device) : device_(device) {
    if (device_ != nullptr) device_->enter();
  }
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope() {
    if (device_ != nullptr) device_->leave();
  }

 private:
  Device* device_;
};

/// Memory that is replaced, without its content, when more is needed.
class DeviceBytes {
 public:
  std::byte* reserve(Device& device, MemoryKind kind, int64_t bytes);

 private:
  std::shared_ptr<std::byte> memory_;
  int64_t capacity_ = 0;
};

/// The host's memory for the thunks of a device plan that run there.
struct Staging {
  DeviceBytes pinned;
  std::unique_ptr<Arena> arena;  ///< For nested schedules and growable buffers.
};

struct DeviceOptions {
  int index = 0;
  void* stream = nullptr;  ///< Null: one of the session's own.
};

/// A module's only export. `build` is the caller's deviceInterfaceBuild(), and must be the
/// module's.
using OpenDevice = Device* (*)(const char* build, const Plan& plan, const DeviceOptions& options);

/// Objects pass between the runtime and a module as they are, so both must come from one build.
const char* deviceInterfaceBuild();
/// Each side calls this before any exception can pass between them.
void prepareUnwinder();

/// Loads librlx_cuda.so. The plan must outlive the device.
std::unique_ptr<Device> openCudaDevice(const Plan& plan, const DeviceOptions& options);

}  // namespace rlx::runtime
