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
#include "runtime/system/thread_pool.h"

namespace rlx::runtime {

/// Everything that changes while a plan runs. rlx.h states the contracts. Indices must be in range.
class Session {
 public:
  struct Options {
    std::shared_ptr<ThreadPool> pool;  ///< Null: one thread.
    cpu::Isa isa = cpu::bestIsa();
    std::optional<std::span<std::byte>> arena;
    std::span<const rlx_function> functions;
    std::span<const char* const> plugins;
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

  Endpoints& endpoints() { return endpoints_; }
  void setSeed(uint64_t seed);
  Supervisor& supervisor() { return executor_.supervisor; }
  /// Null for a CPU plan.
  Device* device() const { return device_.get(); }
  const Arena& arena() const { return arena_; }
  const cpu::Context& context() const { return executor_.cpu; }

 private:
  struct Input {
    const fb::Input* source;
    bool isSet = false;
    AxisArray shape{};
    const void* hostData = nullptr;  ///< Set where each run must copy it to `upload`.
    DeviceBytes upload;
  };
  struct Output {
    const fb::Output* source;
    BoundOperand value;
    std::span<std::byte> offered;
    const void* data = nullptr;
    MemoryKind offeredKind = MemoryKind::Pageable;
    DeviceBytes download;
  };

  void useDefault(Input& input);
  void defineInputSymbols();
  void requireNoOverlap();
  void settleInputs();
  void bindOutputs();
  void deliver(Output& output);
  void runSchedule();

  std::shared_ptr<const Plan> plan_;
  std::shared_ptr<ThreadPool> pool_;
  std::unique_ptr<Device> device_;  ///< Null for a CPU plan.
  /// Held while the members below are made, and while they are destroyed.
  std::optional<DeviceScope> deviceScope_{std::in_place, device_.get()};
  Staging staging_;
  bool leavesOutputsOnDevice_;
  Arena arena_;
  Executor executor_;
  Endpoints endpoints_;
  RandomCounters randomCounters_;
  std::unique_ptr<Schedule> schedule_;
  std::vector<Input> inputs_;
  std::vector<Output> outputs_;
  /// For each symbol, the input that gave it its value; valid inside defineInputSymbols.
  std::vector<const Input*> definers_;

  bool shapesChanged_ = true;
  bool addressesChanged_ = true;
  bool hasOutputShapes_ = false;
  bool isInFlight_ = false;
  std::optional<uint64_t> outputsGeneration_;
};

/// Throws unless the tensor's type and shape suit the input.
int64_t bytesOfInput(const fb::Input& input, const rlx_tensor& tensor);

}  // namespace rlx::runtime
