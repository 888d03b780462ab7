#include "runtime/device/device.h"

#include <dlfcn.h>

#include <algorithm>
#include <string>

#include "runtime/execution/executor.h"
#include "runtime/execution/thunk.h"
#include "runtime/system/module.h"

namespace rlx::runtime {
namespace {

constexpr const char* kModuleName = "librlx_cuda.so";

}  // namespace

std::byte* DeviceBytes::reserve(Device& device, MemoryKind kind, int64_t bytes) {
  if (bytes > capacity_ || memory_ == nullptr) {
    const int64_t capacity = std::max({bytes, capacity_ + capacity_ / 2, int64_t{64}});
    memory_ = device.allocate(kind, capacity);
    capacity_ = capacity;
  }
  return memory_.get();
}

const char* deviceInterfaceBuild() {
  static const std::string kBuild = std::string(rlx_version()) + " " __VERSION__ " " +
                                    std::to_string(sizeof(Executor) + sizeof(Binder));
  return kBuild.c_str();
}

void prepareUnwinder() {
  // Both sides link libgcc statically, and each copy fills its tables only when it first throws.
  try {
    throw Error(RLX_OK, {});
  } catch (const Error&) {
    return;
  }
}

std::unique_ptr<Device> openCudaDevice(const Plan& plan, const DeviceOptions& options) {
  void* entry = loadModuleEntry(kModuleName, "rlx_open_cuda_device");
  if (entry == nullptr) {
    fail(RLX_UNAVAILABLE,
         "the plan is for CUDA, but the CUDA module can't be loaded: %s\n"
         "  %s is built where the CUDA Toolkit is, and needs cuBLAS and cuDNN; or compile the "
         "model with --target cpu",
         dlerror(), kModuleName);
  }
  prepareUnwinder();
  return std::unique_ptr<Device>(
      reinterpret_cast<OpenDevice>(entry)(deviceInterfaceBuild(), plan, options));
}

}  // namespace rlx::runtime
