#include "runtime/plan/checksum.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace rlx::runtime {
namespace {

uint64_t mix(uint64_t state, uint64_t word) {
  constexpr uint64_t kOddMultiplier = 0x9E3779B97F4A7C15;
  return std::rotl((state ^ word) * kOddMultiplier, 29);
}

}  // namespace

void Checksum::absorb(std::span<const std::byte> blocks) {
  // A copy stays in registers, where the member might alias the bytes.
  std::array<uint64_t, kLanes> lanes = lanes_;
  for (size_t start = 0; start < blocks.size(); start += kBlockBytes) {
    // The CPU's own prefetching stops at the end of each page.
    constexpr size_t kAhead = 4096;
    __builtin_prefetch(&blocks[std::min(start + kAhead, blocks.size() - 1)]);
#pragma GCC unroll 4
    for (size_t lane = 0; lane < kLanes; ++lane) {
      uint64_t word = 0;
      std::memcpy(&word, &blocks[start + lane * sizeof word], sizeof word);
      lanes[lane] = mix(lanes[lane], word);
    }
  }
  lanes_ = lanes;
}

void Checksum::update(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const size_t held = length_ % kBlockBytes;
    size_t taken = 0;
    if (held == 0 && bytes.size() >= kBlockBytes) {
      taken = bytes.size() / kBlockBytes * kBlockBytes;
      absorb(bytes.first(taken));
    } else {
      taken = std::min(bytes.size(), kBlockBytes - held);
      std::memcpy(&partial_[held], bytes.data(), taken);
      if (held + taken == kBlockBytes) absorb(partial_);
    }
    length_ += taken;
    bytes = bytes.subspan(taken);
  }
}

uint64_t Checksum::value() const {
  Checksum padded = *this;
  std::fill(padded.partial_.begin() + length_ % kBlockBytes, padded.partial_.end(), std::byte{0});
  padded.absorb(padded.partial_);
  uint64_t sum = length_;
  for (const uint64_t lane : padded.lanes_) sum = mix(sum, lane);
  return sum;
}

uint64_t PiecewiseChecksum::termOf(uint64_t number, std::span<const std::byte> piece) {
  Checksum checksum;
  checksum.update(piece);
  return mix(number, checksum.value());
}

void PiecewiseChecksum::update(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const size_t taken = std::min(bytes.size(), kPieceBytes - length_ % kPieceBytes);
    piece_.update(bytes.first(taken));
    bytes = bytes.subspan(taken);
    length_ += taken;
    if (length_ % kPieceBytes != 0) continue;
    sum_ += mix(length_ / kPieceBytes - 1, piece_.value());
    piece_ = {};
  }
}

uint64_t PiecewiseChecksum::value() const {
  return sum_ + (length_ % kPieceBytes != 0 ? mix(length_ / kPieceBytes, piece_.value()) : 0);
}

}  // namespace rlx::runtime
