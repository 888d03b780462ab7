#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <type_traits>

namespace rlx::runtime {

/// Throws Error unless `result` is success. `doing` ends the sentence "CUDA failed while ...".
void check(cudaError_t result, const char* doing);

/// Owns a handle of a CUDA library. What destroying it returns is dropped: nobody could be told.
template <typename Handle, auto kDestroy>
struct Destroy {
  void operator()(Handle handle) const { static_cast<void>(kDestroy(handle)); }
};
template <typename Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<Handle, kDestroy>>;

}  // namespace rlx::runtime
