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

  void absorb(std::span<const std::byte> blocks);

  std::array<uint64_t, kLanes> lanes_ = {1, 2, 3, 4};
  std::array<std::byte, kBlockBytes> partial_{};
  uint64_t length_ = 0;
};

/// The checksum of a plan's weights since format 2: the sum of a term for each piece, so that
/// threads can share the work. A change within any one word always changes it too.
class PiecewiseChecksum {
 public:
  static constexpr size_t kPieceBytes = size_t{1} << 20;

  /// Only the last piece is shorter than kPieceBytes, and none is empty.
  static uint64_t termOf(uint64_t number, std::span<const std::byte> piece);

  void update(std::span<const std::byte> bytes);
  uint64_t value() const;

 private:
  Checksum piece_;
  uint64_t length_ = 0;
  uint64_t sum_ = 0;  ///< Of the whole pieces.
};

}  // namespace rlx::runtime
