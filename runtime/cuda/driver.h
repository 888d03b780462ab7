// The functions of the driver's API that CUDA's runtime has no form of.
#pragma once

#include <cuda.h>

namespace rlx::runtime {

/// Looked up and not linked, so that the module loads where there is no driver, and can say so.
struct Driver {
  Driver();

  decltype(&cuDeviceGet) device;
  decltype(&cuDevicePrimaryCtxRetain) retainContext;
  decltype(&cuCtxPushCurrent) pushContext;
  decltype(&cuCtxPopCurrent) popContext;
  decltype(&cuMemAddressReserve) reserveAddresses;
  decltype(&cuMemAddressFree) freeAddresses;
  decltype(&cuMemCreate) create;
  decltype(&cuMemRelease) release;
  decltype(&cuMemMap) map;
  decltype(&cuMemUnmap) unmap;
  decltype(&cuMemSetAccess) setAccess;
};

/// Throws where there is no driver.
const Driver& driver();
/// As `check`.
void checkDriver(CUresult result, const char* doing);

/// The context that CUDA's runtime uses for a device, in every library of the process.
///
/// It is pushed and popped, since cudaSetDevice can't undo itself: it has no way to say "none", and
/// choosing device 0 instead would make a context there.
class PrimaryContext {
 public:
  /// Throws where there is no such device.
  explicit PrimaryContext(int device);

  /// Should these fail, so does the work between them.
  void push() const noexcept { driver().pushContext(context_); }
  static void pop() noexcept {
    CUcontext popped = nullptr;
    driver().popContext(&popped);
  }

 private:
  CUcontext context_ = nullptr;
};

/// While it lives, the context is the calling thread's.
class ContextScope {
 public:
  explicit ContextScope(const PrimaryContext& context) { context.push(); }
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope() { PrimaryContext::pop(); }
};

}  // namespace rlx::runtime
