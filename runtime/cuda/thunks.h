// The device's thunks. Each family makes those of its own kinds, and gives null for any other.
#pragma once

#include <memory>
#include <optional>
#include <type_traits>

#include "runtime/cuda/cuda_device.h"
#include "runtime/execution/thunk.h"
#include "runtime/thunks/checks/device_types.h"
#include "schemas/plan_generated.h"

namespace rlx::runtime {

class DeviceThunk : public Thunk {
 public:
  bool isRecordable() const final { return true; }

  SlowPath slowPath = nullptr;  ///< Of its last run.
};

std::unique_ptr<DeviceThunk> makeDeviceAxisThunk(const fb::Thunk& thunk, CudaDevice& device);
std::unique_ptr<DeviceThunk> makeDeviceBlockedThunk(const fb::Thunk& thunk, CudaDevice& device);
std::unique_ptr<DeviceThunk> makeDeviceDenseThunk(const fb::Thunk& thunk, CudaDevice& device);
std::unique_ptr<DeviceThunk> makeDeviceMovementThunk(const fb::Thunk& thunk, CudaDevice& device);
/// For a thunk that names a generated kernel.
std::unique_ptr<DeviceThunk> makeGeneratedThunk(const fb::Thunk& thunk, CudaDevice& device,
                                                Loader& loader);

/// `bind(binder)` checks the operands, and returns a closure that enqueues the work on a Context.
/// The closure may return a SlowPath.
template <typename Bind>
class LaunchThunk final : public DeviceThunk {
 public:
  LaunchThunk(const fb::Thunk& thunk, CudaDevice& device, Bind bind)
      : device_(device), origin_(thunk.origin()), bind_(std::move(bind)) {}

  void bind(Binder& binder) override { launch_.emplace(bind_(binder)); }
  void run(Executor& executor) override {
    const cuda::Context context = device_.context(executor.cpu.scratch, origin_);
    if constexpr (std::is_void_v<decltype((*launch_)(context))>) {
      (*launch_)(context);
    } else {
      slowPath = (*launch_)(context);
    }
    check(cudaGetLastError(), "launching a kernel");
  }

 private:
  CudaDevice& device_;
  uint32_t origin_;
  Bind bind_;
  std::optional<std::invoke_result_t<Bind&, Binder&>> launch_;
};

/// A thunk whose bind is `bind(fields, binder, extra...)`.
template <typename Fields, typename Launch, typename... Parameters, typename... Extra>
std::unique_ptr<DeviceThunk> launching(const fb::Thunk& thunk, CudaDevice& device,
                                       Launch (*bind)(const Fields&, Binder&, Parameters...),
                                       Extra... extra) {
  const Fields* fields = thunk.kind_as<Fields>();
  require(fields != nullptr, "a thunk's fields");
  auto closure = [bind, fields, ... extra = std::move(extra)](Binder& binder) mutable {
    return bind(*fields, binder, extra...);
  };
  return std::make_unique<LaunchThunk<decltype(closure)>>(thunk, device, std::move(closure));
}

}  // namespace rlx::runtime
