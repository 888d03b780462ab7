// The device's thunks. Each family makes those of its own kinds, and gives null for any other.
// compiler/lower/cuda/placement.cc says which operands they take.
#pragma once

#include <memory>
#include <optional>
#include <type_traits>

#include "runtime/cuda/cuda_device.h"
#include "runtime/execution/thunk.h"
#include "schemas/plan_generated.h"

namespace rlx::runtime {

std::unique_ptr<Thunk> makeDeviceAxisThunk(const fb::Thunk& thunk, CudaDevice& device);
std::unique_ptr<Thunk> makeDeviceBlockedThunk(const fb::Thunk& thunk, CudaDevice& device);
std::unique_ptr<Thunk> makeDeviceDenseThunk(const fb::Thunk& thunk, CudaDevice& device);
std::unique_ptr<Thunk> makeDeviceMovementThunk(const fb::Thunk& thunk, CudaDevice& device);
/// For a thunk that names a generated kernel.
std::unique_ptr<Thunk> makeGeneratedThunk(const fb::Thunk& thunk, CudaDevice& device,
                                          Loader& loader);

/// `bind(binder)` checks the operands, and returns a closure that enqueues the work on a Context.
template <typename Bind>
class LaunchThunk final : public Thunk {
 public:
  LaunchThunk(const fb::Thunk& thunk, CudaDevice& device, Bind bind)
      : device_(device), origin_(thunk.origin()), bind_(std::move(bind)) {}

  void bind(Binder& binder) override { launch_.emplace(bind_(binder)); }
  void run(Executor& executor) override {
    (*launch_)(device_.context(executor.cpu.scratch, origin_));
    check(cudaGetLastError(), "launching a kernel");
  }
  bool isRecordable() const override { return true; }

 private:
  CudaDevice& device_;
  uint32_t origin_;
  Bind bind_;
  std::optional<std::invoke_result_t<Bind&, Binder&>> launch_;
};

/// A thunk whose bind is `bind(fields, binder, extra...)`.
template <typename Fields, typename Launch, typename... Parameters, typename... Extra>
std::unique_ptr<Thunk> launching(const fb::Thunk& thunk, CudaDevice& device,
                                 Launch (*bind)(const Fields&, Binder&, Parameters...),
                                 Extra... extra) {
  const Fields* fields = thunk.kind_as<Fields>();
  require(fields != nullptr, "a thunk's fields");
  auto closure = [bind, fields, ... extra = std::move(extra)](Binder& binder) mutable {
    return bind(*fields, binder, extra...);
  };
  return std::make_unique<LaunchThunk<decltype(closure)>>(thunk, device, std::move(closure));
}

/// The floats that the hand-written kernels take.
inline bool isDeviceFloat(ElementType type) {
  return isFloat(type) && elementSize(type) >= 2;
}

}  // namespace rlx::runtime
