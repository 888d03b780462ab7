// The module's export: a device, with the thunks that run on it.
#include <cstring>
#include <map>

#include "runtime/cuda/thunks.h"

namespace rlx::runtime {
namespace {

class DeviceWithThunks final : public CudaDevice {
 public:
  using CudaDevice::CudaDevice;

  std::unique_ptr<Thunk> makeThunk(const fb::Thunk& thunk, Loader& loader) override {
    const uint32_t number = loader.thunksMade - 1;
    std::unique_ptr<DeviceThunk> made = makeOfAnyFamily(thunk, loader);
    if (made) thunks_[number] = made.get();
    return made;
  }

  SlowPath slowPathOf(size_t thunk) const override {
    const auto found = thunks_.find(thunk);
    return found != thunks_.end() ? found->second->slowPath : nullptr;
  }

 private:
  std::unique_ptr<DeviceThunk> makeOfAnyFamily(const fb::Thunk& thunk, Loader& loader) {
    if (thunk.kernel() != nullptr) return makeGeneratedThunk(thunk, *this, loader);
    for (const auto make : {makeDeviceDenseThunk, makeDeviceAxisThunk, makeDeviceMovementThunk,
                            makeDeviceBlockedThunk}) {
      if (std::unique_ptr<DeviceThunk> made = make(thunk, *this)) return made;
    }
    return nullptr;
  }

  std::map<size_t, const DeviceThunk*> thunks_;  ///< By their numbers in the plan.
};

}  // namespace
}  // namespace rlx::runtime

extern "C" RLX_API rlx::runtime::Device* rlx_open_cuda_device(
    const char* build, const rlx::runtime::Plan& plan, const rlx::runtime::DeviceOptions& options) {
  using namespace rlx::runtime;
  prepareUnwinder();
  if (std::strcmp(build, deviceInterfaceBuild()) != 0) {
    fail(RLX_UNAVAILABLE, "the CUDA module (%s) and the runtime (%s) come from different builds",
         deviceInterfaceBuild(), build);
  }
  return new DeviceWithThunks(plan, options);
}
