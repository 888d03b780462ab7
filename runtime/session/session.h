#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "runtime/device/device.h"
#include "runtime/execution/schedule.h"
#include "runtime/plan/plan.h"
#include "runtime/session/endpoints.h"
#include "runtime/session/kept_cache.h"
#include "runtime/session/session_strings.h"
#include "runtime/system/thread_pool.h"

namespace rlx::runtime {

/// Everything that changes while a plan runs. rlx.h states the contracts. Indices must be in range.
class Session {
 public:
  struct Options {
    std::shared_ptr<cpu::Workers> pool;  ///< Null: one thread.
    cpu::Isa isa = cpu::bestIsa();
    std::optional<std::span<std::byte>> arena;
    std::span<const rlx_function> functions;
    std::span<const char* const> plugins;
    std::optional<uint64_t> seed;  ///< Absent: each process takes one from the system.
    bool verifiesWeights = true;
    rlx_native_policy nativeCode = RLX_NATIVE_IF_EXECUTABLE;
    DeviceOptions device;
    bool leavesOutputsOnDevice = false;
    /// Makes the device of a device plan.
    std::unique_ptr<Device> (*openDevice)(const Plan&, const DeviceOptions&) = openCudaDevice;
  };

  Session(std::shared_ptr<const Plan> plan, const Options& options);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  void setInput(size_t index, const rlx_tensor* tensor);
  void setOutput(size_t index, std::span<std::byte> memory);
  void prepare();
  void run();
  void enqueue();
  void wait();
  rlx_tensor output(size_t index) const;

  /// What an input that callers see, and that is set, gives this expression as an extent.
  std::optional<int64_t> givenExtent(uint32_t expression) const;

  struct Default {
    AxisArray shape;
    std::span<const std::byte> bytes;  ///< In the host's memory.
  };
  /// The input must have one.
  Default defaultOf(size_t index);

  Endpoints& endpoints() { return endpoints_; }
  KeptCache& cache() { return cache_; }
  const KeptCache& cache() const { return cache_; }
  void setSeed(uint64_t seed);
  Supervisor& supervisor() { return executor_.supervisor; }
  /// Null for a CPU plan.
  Device* device() const { return device_.get(); }
  const Arena& arena() const { return arena_; }
  const cpu::Context& context() const { return executor_.cpu; }
  rlx_native_state nativeState() const { return nativeState_; }
  bool hasRunNativeCode() const { return executor_.hasRunNativeCode; }

 private:
  struct Input {
    const fb::Input* source;
    bool isSet = false;
    AxisArray shape{};
    const void* hostData = nullptr;  ///< Set where each run must copy it to `upload`.
    DeviceBytes upload;
    std::span<const std::byte> given;
    /// It lies in memory that runs write, so they read `copy`, or on a device `upload`.
    bool isInSession = false;
    Pages copy;
    std::optional<uint64_t> copiedAfter;  ///< How many runs had succeeded by then.
  };
  struct Output {
    const fb::Output* source;
    Buffer* ownBuffer;  ///< Null unless the caller's memory may take its place.
    BoundOperand value;
    std::span<std::byte> offered;
    const void* data = nullptr;
    MemoryKind offeredKind = MemoryKind::Pageable;
    DeviceBytes download;

    bool isText() const {
      return source->value()->elementType() == static_cast<uint8_t>(ElementType::String);
    }
    /// As callers see it.
    int64_t bytes() const {
      return isText() ? value.count * int64_t{sizeof(rlx_string)} : value.bytes();
    }
  };

  BoundOperand bindDefault(const fb::Input& input);
  void useDefault(Input& input);
  void locate(Input& input, std::span<const std::byte> given);
  bool isResult(std::span<const std::byte> bytes) const;
  void copyInputsOutOfSession();
  void definePresence(const Input& input);
  void defineInputSymbols();
  void requireOwnMemory(const Output& output) const;
  void settleOffers();
  void settleInputs();
  void bindOutputs();
  void runSchedule();
  void requireSoundRun();
  void deliverOutputs();
  const std::byte* deliver(Output& output, int64_t bytes);
  void restartStreams(uint64_t seed);

  std::shared_ptr<const Plan> plan_;
  std::shared_ptr<cpu::Workers> pool_;
  std::unique_ptr<Device> device_;  ///< Null for a CPU plan.
  /// Held while the members below are made, and while they are destroyed.
  std::optional<DeviceScope> deviceScope_{std::in_place, device_.get()};
  Staging staging_;
  bool leavesOutputsOnDevice_;
  Arena arena_;
  Executor executor_;
  rlx_native_state nativeState_ = RLX_NATIVE_ABSENT;
  Endpoints endpoints_;
  SessionStrings strings_{*plan_};
  KeptCache cache_{executor_};
  RandomCounters randomCounters_;
  std::unique_ptr<Schedule> schedule_;
  std::vector<Input> inputs_;
  std::vector<Output> outputs_;
  /// For each symbol, the input that gave it its value; valid inside defineInputSymbols.
  std::vector<const Input*> definers_;

  /// Where the last run left each output; empty for one in the caller's memory.
  std::vector<std::span<const std::byte>> results_;
  bool hasResults_ = false;  ///< No later run has begun to overwrite them.
  uint64_t successes_ = 0;

  bool needsSystemSeed_ = false;
  uint32_t seededIn_ = 0;  ///< The number of the process that last took one.

  bool hasInputsInSession_ = false;
  bool shapesChanged_ = true;
  bool addressesChanged_ = true;
  bool hasOutputShapes_ = false;
  bool isInFlight_ = false;
  std::optional<uint64_t> outputsGeneration_;
};

}  // namespace rlx::runtime
