#include "runtime/device.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "runtime/executor.h"
#include "runtime/thunk.h"

namespace rlx::runtime {
namespace {

constexpr const char* kModuleName = "librlx_cuda.so";

/// Of librlx.so, or of the program that the runtime was linked into; with its final slash.
std::string ownFolder() {
  Dl_info library = {};
  const bool isLibrary = dladdr(reinterpret_cast<void*>(&ownFolder), &library) != 0 &&
                         std::string_view(library.dli_fname).find(".so") != std::string_view::npos;
  std::array<char, PATH_MAX> path{};
  if (realpath(isLibrary ? library.dli_fname : "/proc/self/exe", path.data()) == nullptr) return {};
  const std::string file = path.data();
  return file.substr(0, file.rfind('/') + 1);
}

std::string findModule() {
  const std::string folder = ownFolder();
  for (const char* relative : {"", "../lib/"}) {
    std::string path = folder + relative + kModuleName;
    if (!folder.empty() && access(path.c_str(), F_OK) == 0) return path;
  }
  return kModuleName;
}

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
  // It stays loaded: CUDA's libraries don't survive being unloaded.
  void* module = dlopen(findModule().c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = module != nullptr ? dlsym(module, "rlx_open_cuda_device") : nullptr;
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
