#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include <llvm-c/blake3.h>

namespace rlx::provider {

/// BLAKE3, so that no model can be made to have the key of another's plan.
class Digest {
 public:
  Digest() { llvm_blake3_hasher_init(&hasher_); }

  void add(std::string_view bytes) {
    llvm_blake3_hasher_update(&hasher_, bytes.data(), bytes.size());
  }
  /// Two lists of parts give one digest only if they are equal.
  Digest& addPart(std::string_view bytes) {
    add(std::to_string(bytes.size()) + ":");
    add(bytes);
    return *this;
  }

  /// 64 hexadecimal digits.
  std::string text() const {
    constexpr std::string_view kDigits = "0123456789abcdef";
    std::array<uint8_t, LLVM_BLAKE3_OUT_LEN> bytes{};
    llvm_blake3_hasher_finalize(&hasher_, bytes.data(), bytes.size());
    std::string digits;
    for (const uint8_t byte : bytes) digits += {kDigits[byte / 16], kDigits[byte % 16]};
    return digits;
  }

 private:
  llvm_blake3_hasher hasher_{};
};

}  // namespace rlx::provider
