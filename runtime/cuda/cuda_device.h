#pragma once

#include <map>
#include <memory>
#include <optional>

#include "kernels/cuda/random.h"
#include "runtime/cuda/address_space.h"
#include "runtime/cuda/driver.h"
#include "runtime/cuda/errors.h"
#include "runtime/cuda/resident_plan.h"
#include "runtime/device/device.h"

namespace rlx::runtime {

class Blas;
class Convolutions;

/// All of a device but the making of its thunks, which are written against this.
class CudaDevice : public Device {
 public:
  CudaDevice(const Plan& plan, const DeviceOptions& options);
  ~CudaDevice() override;

  std::span<std::byte> reserve() override;
  void commit(std::span<std::byte> range) override;

  void enter() noexcept override { context_.push(); }
  void leave() noexcept override { PrimaryContext::pop(); }
  void activate() override;
  std::byte* weights() override { return resident_->weights(); }
  std::unique_ptr<DeviceKernel> loadKernel(const fb::Launch& launch) override;
  void* stream() override { return stream_; }
  MemoryKind kindOf(const void* address) override;
  std::shared_ptr<std::byte> allocate(MemoryKind kind, int64_t bytes) override;
  void copy(void* target, const void* source, int64_t bytes) override;
  void store(void* target, const void* source, int64_t bytes) override;
  void fetch(void* target, const void* source, int64_t bytes, Supervisor& supervisor) override;
  void wait(Supervisor& supervisor) override;
  void abandon() noexcept override;
  void setSeed(uint64_t seed) noexcept override { pendingSeed_ = seed; }
  std::unique_ptr<Recording> record(const std::function<void()>& enqueue) override;
  void recordLoop(const DeviceLoop& loop, const std::function<void()>& enqueueTrip) override;

  // The rest is for thunks.
  cuda::Context context(std::byte* scratch = nullptr, uint32_t origin = 0) const {
    return {stream_, scratch, {&status(), origin}};
  }
  const ResidentPlan& resident() const { return *resident_; }
  cuda::RandomStream randomStream(uint32_t number, uint64_t nodeSeed);
  /// The libraries start only for a plan that needs them, as that takes a tenth of a second each.
  Blas& blas();
  Convolutions& convolutions();

 private:
  using Stream = Owned<cudaStream_t, cudaStreamDestroy>;

  static Stream newStream(unsigned flags);
  cuda::Status& status() const { return *reinterpret_cast<cuda::Status*>(status_.get()); }
  void throwIfFaulted() const;
  /// Adds what `enqueue` enqueues to a graph, or with a null one, to a new one that the caller
  /// owns.
  cudaGraph_t capture(cudaGraph_t into, const std::function<void()>& enqueue);

  const Plan& plan_;
  int index_;
  PrimaryContext context_;
  /// Held while the members below are made, and while they are destroyed.
  std::optional<ContextScope> scope_;
  std::shared_ptr<const ResidentPlan> resident_;
  /// The model's own code, by where the plan holds it. Thunks may share an image.
  std::map<const uint8_t*, Library> libraries_;
  Stream ownStream_;
  /// Where work goes: the session's stream, or one that is being captured.
  cudaStream_t stream_ = nullptr;
  std::optional<DeviceAddresses> addresses_;
  std::shared_ptr<std::byte> status_;
  DeviceBytes fetched_;

  /// Device memory that holds the seed, and each random stream's count of executions.
  std::shared_ptr<std::byte> seed_;
  std::map<uint32_t, std::shared_ptr<std::byte>> executions_;
  std::optional<uint64_t> pendingSeed_ = 0;

  std::unique_ptr<Blas> blas_;
  std::unique_ptr<Convolutions> convolutions_;
};

}  // namespace rlx::runtime
