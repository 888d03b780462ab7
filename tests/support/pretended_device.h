// A device that the host only pretends to be, for testing the executor's side of a device plan.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "runtime/session/session.h"
#include "runtime/thunks/families.h"
#include "tests/support/pretended_kernels.h"

namespace rlx::testing {

/// Its memory can be touched only inside its own functions and thunks, so an executor that reads a
/// device address crashes. Its thunks are the CPU's, or plain loops. As in a CUDA graph, a
/// recording runs nothing, freezes sizes and addresses, and can't be waited for.
class PretendedDevice final : public runtime::Device {
 public:
  /// What all pretended devices have done since a test last cleared it.
  struct Counts {
    int64_t copiedBytes;  ///< Between the host and the device.
    int64_t waits;        ///< Fetches too.
    int64_t replays;
    int64_t recordedLoops;
  };
  static inline Counts counts{};

  /// What all pretended devices refuse to record, until a test clears it.
  struct Refusals {
    bool loops;      ///< As a driver does whose WHILE node can't hold the body.
    int recordings;  ///< So many more end in failure, as when another thread synchronizes.
  };
  static inline Refusals refusals{};
  /// How often the calling thread has entered a pretended device, and not left it.
  static inline thread_local int entries = 0;

  /// What a test passes off as the device's memory, though the host can touch it.
  static inline std::vector<std::span<const std::byte>> callersMemory;
  /// The one that the latest device was told to work on.
  static inline void* lastStream = nullptr;

  /// What stands in for the code of a Launch.
  struct Kernel {
    std::vector<size_t> parameterSizes;
    /// Each argument is in the low bytes of its word.
    std::function<void(const runtime::DeviceKernel::Grid&, const std::vector<uint64_t>&)> body;
  };
  /// By the name of their entry.
  static inline std::map<std::string, Kernel> kernels;

  /// For Session::Options::openDevice.
  static std::unique_ptr<Device> open(const runtime::Plan& plan,
                                      const runtime::DeviceOptions& options) {
    lastStream = options.stream;
    return std::make_unique<PretendedDevice>(plan);
  }

  explicit PretendedDevice(const runtime::Plan& plan)
      : memory_(static_cast<std::byte*>(
            mmap(nullptr, kBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))),
        weights_(take(std::ssize(plan.weights()))) {
    move(weights_, plan.weights().data(), std::ssize(plan.weights()));
  }
  ~PretendedDevice() override { munmap(memory_, kBytes); }

  /// Runs the work with the device's memory open to it, or adds it to the recording being made.
  void enqueue(const std::function<void()>& work) {
    if (recorded_ != nullptr) return recorded_->push_back(work);
    const Admission admission(*this);
    work();
  }

  std::span<std::byte> reserve() override { return {take(kBytes / 2), kBytes / 2}; }
  void commit(std::span<std::byte> /*range*/) override {}
  void enter() noexcept override { ++entries; }
  void leave() noexcept override { --entries; }
  void activate() override {}
  runtime::SlowPath slowPathOf(size_t /*thunk*/) const override { return nullptr; }
  std::byte* weights() override { return weights_; }
  /// The device itself, so that a custom call can `enqueue`.
  void* stream() override { return this; }

  std::unique_ptr<runtime::Thunk> makeThunk(const fb::Thunk& thunk,
                                            runtime::Loader& loader) override {
    requireEntry();
    std::unique_ptr<runtime::Thunk> inner = makeCpuThunk(thunk, loader);
    if (inner == nullptr) return nullptr;
    return std::make_unique<Enqueued>(*this, thunk, loader, std::move(inner));
  }
  std::unique_ptr<runtime::DeviceKernel> loadKernel(const fb::Launch& launch) override {
    return std::make_unique<Launched>(*this, kernels.at(launch.entry()->str()));
  }

  runtime::MemoryKind kindOf(const void* address) override {
    const auto holds = [&](std::span<const std::byte> memory) {
      return address >= memory.data() && address < memory.data() + memory.size();
    };
    const bool isDevices = holds({memory_, kBytes}) || std::ranges::any_of(callersMemory, holds);
    return isDevices ? runtime::MemoryKind::Device : runtime::MemoryKind::Pageable;
  }
  std::shared_ptr<std::byte> allocate(runtime::MemoryKind kind, int64_t bytes) override {
    if (kind == runtime::MemoryKind::Device) return {take(bytes), [](std::byte* /*kept*/) {}};
    return {static_cast<std::byte*>(std::aligned_alloc(64, roundUp(bytes, 64))), std::free};
  }

  void copy(void* target, const void* source, int64_t bytes) override {
    if (kindOf(target) != kindOf(source)) counts.copiedBytes += bytes;
    move(target, source, bytes);
  }
  void store(void* target, const void* source, int64_t bytes) override {
    const std::string frozen(static_cast<const char*>(source), bytes);
    enqueue([=] { frozen.copy(static_cast<char*>(target), frozen.size()); });
  }
  void fetch(void* target, const void* source, int64_t bytes,
             runtime::Supervisor& supervisor) override {
    wait(supervisor);
    move(target, source, bytes);
  }
  void wait(runtime::Supervisor& /*supervisor*/) override {
    if (recorded_ != nullptr) throw std::logic_error("a recording can't be waited for");
    ++counts.waits;
  }
  void abandon() noexcept override {}
  void setSeed(uint64_t /*seed*/) noexcept override {}

  std::unique_ptr<runtime::Recording> record(const std::function<void()>& enqueueAll) override {
    Works works = collect(enqueueAll);
    if (refusals.recordings > 0) {
      --refusals.recordings;
      runtime::fail(RLX_RUN_FAILED, "the recording was invalidated");
    }
    return std::make_unique<Replayed>(*this, std::move(works));
  }
  void recordLoop(const runtime::DeviceLoop& loop,
                  const std::function<void()>& enqueueTrip) override {
    if (recorded_ == nullptr) throw std::logic_error("a loop needs a recording to be part of");
    ++counts.recordedLoops;
    if (refusals.loops) runtime::fail(RLX_RUN_FAILED, "a loop can't be recorded");
    enqueue([loop, body = collect(enqueueTrip)] {
      for (auto& trip = *reinterpret_cast<int64_t*>(loop.trip); trip < loop.maxTrips; ++trip) {
        if (loop.condition != nullptr && *loop.condition == std::byte{0}) break;
        for (const auto& work : body) work();
      }
    });
  }

 private:
  static constexpr int64_t kBytes = int64_t{4} << 30;  ///< Untouched pages cost nothing.

  using Works = std::vector<std::function<void()>>;

  /// While any lives, the device's memory can be touched.
  class Admission {
   public:
    explicit Admission(PretendedDevice& device) : device_(device) {
      if (device_.admissions_++ == 0) mprotect(device_.memory_, kBytes, PROT_READ | PROT_WRITE);
    }
    Admission(const Admission&) = delete;
    Admission& operator=(const Admission&) = delete;
    ~Admission() {
      if (--device_.admissions_ == 0) mprotect(device_.memory_, kBytes, PROT_NONE);
    }

   private:
    PretendedDevice& device_;
  };

  /// Where a thunk's buffers and its scratch lie.
  class Addresses {
   public:
    Addresses(const fb::Thunk& thunk, runtime::Executor& executor) {
      slots_[&executor.cpu.scratch] = executor.cpu.scratch;
      for (const auto* list : {thunk.reads(), thunk.writes()}) {
        for (const uint32_t index : *list) {
          std::byte*& slot = executor.buffers.at(index).address;
          slots_[&slot] = slot;
        }
      }
    }
    void restore() const {
      for (const auto& [slot, address] : slots_) *slot = address;
    }

   private:
    std::map<std::byte**, std::byte*> slots_;
  };

  class Enqueued final : public runtime::Thunk {
   public:
    Enqueued(PretendedDevice& device, const fb::Thunk& source, const runtime::Loader& loader,
             std::unique_ptr<Thunk> inner)
        : device_(device), source_(source), loader_(loader), inner_(std::move(inner)) {}

    void bind(runtime::Binder& binder) override {
      requireEntry();
      binder_.emplace(binder);
      inner_->bind(binder);
    }
    void run(runtime::Executor& executor) override {
      requireEntry();
      if (device_.recorded_ == nullptr) return device_.enqueue([&] { inner_->run(executor); });
      // A thunk of its own keeps today's sizes, whatever this one is bound to later.
      const std::shared_ptr<Thunk> frozen = makeCpuThunk(source_, loader_);
      if (binder_) frozen->bind(*binder_);
      device_.enqueue([this, frozen, &executor, recorded = Addresses(source_, executor)] {
        const Addresses current(source_, executor);
        recorded.restore();
        try {
          frozen->run(executor);
        } catch (...) {
          current.restore();
          throw;
        }
        current.restore();
      });
    }
    bool isRecordable() const override { return true; }

   private:
    PretendedDevice& device_;
    const fb::Thunk& source_;
    runtime::Loader loader_;
    std::unique_ptr<Thunk> inner_;
    std::optional<runtime::Binder> binder_;
  };

  class Launched final : public runtime::DeviceKernel {
   public:
    Launched(PretendedDevice& device, Kernel kernel)
        : device_(device), kernel_(std::move(kernel)) {}

    std::vector<size_t> parameterSizes() const override { return kernel_.parameterSizes; }
    void launch(const Grid& grid, void** arguments) override {
      std::vector<uint64_t> words(kernel_.parameterSizes.size());
      for (size_t index = 0; index < words.size(); ++index) {
        std::memcpy(&words[index], arguments[index], kernel_.parameterSizes[index]);
      }
      device_.enqueue([this, grid, words] { kernel_.body(grid, words); });
    }

   private:
    PretendedDevice& device_;
    Kernel kernel_;
  };

  class Replayed final : public runtime::Recording {
   public:
    Replayed(PretendedDevice& device, Works works) : device_(device), works_(std::move(works)) {}

    void replay() override {
      ++counts.replays;
      device_.enqueue([this] {
        for (const auto& work : works_) work();
      });
    }

   private:
    PretendedDevice& device_;
    Works works_;
  };

  static void requireEntry() {
    if (entries == 0) throw std::logic_error("the device is not the thread's");
  }

  static std::unique_ptr<runtime::Thunk> makeCpuThunk(const fb::Thunk& thunk,
                                                      runtime::Loader& loader) {
    using namespace runtime;
    const fb::ThunkKind kind = thunk.kind_type();
    if (kind == fb::ThunkKind::ReadDims || kind == fb::ThunkKind::DefineSymbols) return nullptr;
    if (std::unique_ptr<Thunk> plain = makePlainThunk(thunk)) return plain;
    for (const auto make : {makeElementwiseThunk, makeDenseThunk, makeBasicThunk,
                            makeReductionThunk, makeIndexingThunk, makeAttentionThunk,
                            makeOrderingThunk, makeRandomThunk, makeBlockedThunk}) {
      if (std::unique_ptr<Thunk> made = make(thunk, loader)) return made;
    }
    return nullptr;
  }

  std::byte* take(int64_t bytes) {
    if (taken_ + bytes > kBytes) throw std::length_error("the pretended device is full");
    return memory_ + std::exchange(taken_, taken_ + roundUp(bytes, 64));
  }

  void move(void* target, const void* source, int64_t bytes) {
    if (bytes > 0) enqueue([=] { std::memmove(target, source, bytes); });
  }

  Works collect(const std::function<void()>& enqueueAll) {
    Works works;
    Works* outer = std::exchange(recorded_, &works);
    try {
      enqueueAll();
    } catch (...) {
      recorded_ = outer;
      throw;
    }
    recorded_ = outer;
    return works;
  }

  std::byte* memory_;
  int64_t taken_ = 0;
  int admissions_ = 0;
  Works* recorded_ = nullptr;  ///< Of the recording being made.
  std::byte* weights_;
};

}  // namespace rlx::testing
