#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace rlx::runtime {

/// A 64-bit checksum against accidents, not adversaries. Every step is a bijection of the state
/// and of the word that it takes, so a change within any one 8-byte word always changes the sum.
/// How the bytes are split among calls doesn't matter.
class Checksum {
 public:
  void update(std::span<const std::byte> bytes);
  uint64_t value() const;

 private:
  static constexpr size_t kLanes = 4;
  static constexpr size_t kBlockBytes = kLanes * sizeof(uint64_t);

  void absorb(const std::byte* block);

  std::array<uint64_t, kLanes> lanes_ = {1, 2, 3, 4};
  std::array<std::byte, kBlockBytes> partial_{};
  uint64_t length_ = 0;
};

}  // namespace rlx::runtime
