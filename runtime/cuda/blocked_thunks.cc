#include "runtime/cuda/thunks.h"

namespace rlx::runtime {

std::unique_ptr<Thunk> makeDeviceBlockedThunk(const fb::Thunk& /*thunk*/, CudaDevice& /*device*/) {
  return nullptr;
}

}  // namespace rlx::runtime
