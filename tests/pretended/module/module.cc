// The pretended device under the name of the CUDA module, so that programs, the Python package and
// the provider load it. tests/end_to_end/support/pretended_tree.py puts it beside them.
#include "tests/support/pretended_device.h"

using rlx::testing::PretendedDevice;

extern "C" {

RLX_API rlx::runtime::Device* rlx_open_cuda_device(const char* /*build*/,
                                                   const rlx::runtime::Plan& plan,
                                                   const rlx::runtime::DeviceOptions& options) {
  rlx::runtime::prepareUnwinder();
  return PretendedDevice::open(plan, options).release();
}

RLX_API void rlx_pretend_on_device(const std::byte* address, size_t bytes) {
  PretendedDevice::callersMemory.emplace_back(address, bytes);
}

RLX_API void* rlx_pretended_stream() {
  return PretendedDevice::lastStream;
}

RLX_API int64_t rlx_pretended_copied_bytes() {
  return PretendedDevice::counts.copiedBytes;
}
}
