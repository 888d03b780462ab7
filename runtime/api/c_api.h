// What the files that implement rlx.h share.
#pragma once

#include <algorithm>
#include <cstring>
#include <functional>
#include <memory>
#include <vector>

#include "rlx/rlx.h"
#include "runtime/plan/plan.h"
#include "runtime/system/error.h"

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

/// The caller's struct as this library knows it. A setting from a later header is refused, since
/// ignoring it would do something other than what was asked.
template <typename Struct>
Struct takeIn(const Struct& callers) {
  Struct known = {};
  const size_t shared = sharedSize(callers);
  std::memcpy(&known, &callers, shared);
  const auto* bytes = reinterpret_cast<const unsigned char*>(&callers);
  if (std::any_of(bytes + shared, bytes + callers.struct_size, std::identity())) {
    fail(RLX_INVALID_ARGUMENT,
         "a struct of %zu bytes sets a field beyond the %zu that rlx %s knows\n"
         "  use a newer library, or leave that field zero",
         callers.struct_size, sizeof(Struct), rlx_version());
  }
  return known;
}

template <typename Struct>
void handOut(Struct value, Struct* target) {
  value.struct_size = given(target, "info").struct_size;
  std::memcpy(target, &value, sharedSize(*target));
}

}  // namespace rlx::runtime
