// What the files that implement rlx.h share.
#pragma once

#include <algorithm>
#include <cstring>
#include <memory>
#include <vector>

#include "rlx/rlx.h"
#include "runtime/error.h"
#include "runtime/plan.h"

// NOLINTNEXTLINE(readability-identifier-naming): named by the C API.
struct rlx_plan {
  std::shared_ptr<const rlx::runtime::Plan> plan;
  std::vector<std::vector<rlx_dim>> inputDims;
  std::vector<std::vector<rlx_dim>> outputDims;
};

namespace rlx::runtime {

/// Call it while handling an exception: records it for rlx_last_error, and gives its status.
rlx_status statusOfCurrentException() noexcept;

template <typename Body>
rlx_status guarded(const Body& body) noexcept {
  try {
    body();
    return RLX_OK;
  } catch (...) {
    return statusOfCurrentException();
  }
}

template <typename T>
T& given(T* pointer, const char* name) {
  if (pointer == nullptr) fail(RLX_INVALID_ARGUMENT, "the argument \"%s\" is null", name);
  return *pointer;
}

inline void requireBelow(size_t index, size_t count) {
  if (index >= count) fail(RLX_INVALID_ARGUMENT, "index %zu is not below %zu", index, count);
}

/// How much of a struct that starts with `struct_size` both the caller and this library know.
template <typename Struct>
size_t sharedSize(const Struct& callers) {
  if (callers.struct_size <= sizeof callers.struct_size) {
    fail(RLX_INVALID_ARGUMENT, "a struct's struct_size is not set; initialize it with RLX_INIT");
  }
  return std::min(callers.struct_size, sizeof(Struct));
}

template <typename Struct>
void handOut(Struct value, Struct* target) {
  value.struct_size = given(target, "info").struct_size;
  std::memcpy(target, &value, sharedSize(*target));
}

}  // namespace rlx::runtime
