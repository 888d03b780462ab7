#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace rlx::tools {

/// The number that up to eight bytes spell.
inline uint64_t readLittleEndian(std::string_view bytes) {
  uint64_t number = 0;
  for (size_t index = 0; index < bytes.size(); ++index) {
    number |= uint64_t{static_cast<uint8_t>(bytes[index])} << (8 * index);
  }
  return number;
}

inline void appendLittleEndian(std::string& bytes, uint64_t number, int width) {
  for (int index = 0; index < width; ++index) bytes += static_cast<char>(number >> (8 * index));
}

}  // namespace rlx::tools
