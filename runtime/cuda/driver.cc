#include "runtime/cuda/driver.h"

#include "runtime/cuda/errors.h"
#include "runtime/system/error.h"

namespace rlx::runtime {
namespace {

template <typename Function>
void lookUp(const char* name, Function*& function) {
  constexpr int kVersion = 12000;
  void* found = nullptr;
  check(cudaGetDriverEntryPointByVersion(name, &found, kVersion, cudaEnableDefault, nullptr),
        "looking up the driver's functions");
  if (found == nullptr) fail(RLX_UNAVAILABLE, "the NVIDIA driver has no %s", name);
  function = reinterpret_cast<Function*>(found);
}

}  // namespace

Driver::Driver() {
  lookUp("cuDeviceGet", device);
  lookUp("cuDevicePrimaryCtxRetain", retainContext);
  lookUp("cuCtxPushCurrent", pushContext);
  lookUp("cuCtxPopCurrent", popContext);
  lookUp("cuMemAddressReserve", reserveAddresses);
  lookUp("cuMemAddressFree", freeAddresses);
  lookUp("cuMemCreate", create);
  lookUp("cuMemRelease", release);
  lookUp("cuMemMap", map);
  lookUp("cuMemUnmap", unmap);
  lookUp("cuMemSetAccess", setAccess);
}

const Driver& driver() {
  static const Driver kDriver;
  return kDriver;
}

void checkDriver(CUresult result, const char* doing) {
  // The driver numbers its errors as the runtime does.
  check(static_cast<cudaError_t>(result), doing);
}

PrimaryContext::PrimaryContext(int device) {
  int count = 0;
  check(cudaGetDeviceCount(&count), "counting the devices");
  if (device < 0 || device >= count) {
    fail(RLX_UNAVAILABLE, "there is no CUDA device %d: this process sees %d", device, count);
  }
  CUdevice handle = 0;
  checkDriver(driver().device(&handle, device), "starting the device");
  // Never released, as CUDA's runtime doesn't release it either.
  checkDriver(driver().retainContext(&context_, handle), "starting the device");
}

}  // namespace rlx::runtime
