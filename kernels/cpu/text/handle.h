// In a tensor, a string is a handle: where its bytes lie, in the plan or in the session.
#pragma once

#include <cstdint>
#include <string_view>

namespace rlx::cpu {

/// Bits 0 to 31 are the offset and bits 32 to 62 the length. Bit 63 is set for the session's pool.
/// So 0 is the empty string. Plans store these.
using StringHandle = uint64_t;

inline constexpr uint64_t kMaxPoolBytes = (uint64_t{1} << 32) - 1;
inline constexpr uint64_t kMaxStringBytes = (uint64_t{1} << 31) - 1;
inline constexpr StringHandle kInSession = uint64_t{1} << 63;

constexpr StringHandle handleOf(uint64_t offset, uint64_t length) {
  return offset | length << 32;
}
constexpr uint64_t offsetOf(StringHandle handle) {
  return handle & kMaxPoolBytes;
}
constexpr uint64_t lengthOf(StringHandle handle) {
  return handle >> 32 & kMaxStringBytes;
}
constexpr StringHandle substring(StringHandle whole, uint64_t start, uint64_t length) {
  return (whole & kInSession) | handleOf(offsetOf(whole + start), length & kMaxStringBytes);
}

struct StringPools {
  std::string_view constants;
  std::string_view session;

  /// Any bits will do: a handle that leads outside its pool is the empty string.
  std::string_view operator[](StringHandle handle) const {
    const std::string_view pool = (handle & kInSession) != 0 ? session : constants;
    const bool isInside = offsetOf(handle) + lengthOf(handle) <= pool.size();
    if (!isInside || lengthOf(handle) == 0) return "";
    return {pool.data() + offsetOf(handle), lengthOf(handle)};
  }
};

}  // namespace rlx::cpu
