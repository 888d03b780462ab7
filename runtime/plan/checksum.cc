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

inline void Checksum::absorb(const std::byte* block) {
#pragma GCC unroll 4
  for (size_t lane = 0; lane < kLanes; ++lane) {
    uint64_t word = 0;
    std::memcpy(&word, block + lane * sizeof word, sizeof word);
    lanes_[lane] = mix(lanes_[lane], word);
  }
}

void Checksum::update(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const size_t held = length_ % kBlockBytes;
    size_t taken = 0;
    if (held == 0 && bytes.size() >= kBlockBytes) {
      for (; taken + kBlockBytes <= bytes.size(); taken += kBlockBytes) absorb(&bytes[taken]);
    } else {
      taken = std::min(bytes.size(), kBlockBytes - held);
      std::memcpy(&partial_[held], bytes.data(), taken);
      if (held + taken == kBlockBytes) absorb(partial_.data());
    }
    length_ += taken;
    bytes = bytes.subspan(taken);
  }
}

uint64_t Checksum::value() const {
  Checksum padded = *this;
  std::fill(padded.partial_.begin() + length_ % kBlockBytes, padded.partial_.end(), std::byte{0});
  padded.absorb(padded.partial_.data());
  uint64_t sum = length_;
  for (const uint64_t lane : padded.lanes_) sum = mix(sum, lane);
  return sum;
}

}  // namespace rlx::runtime
