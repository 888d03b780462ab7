// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011) and how draws are numbered. Every target
// shares this file, and one seed must give the same draws in every version: change nothing here.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define RLX_HOST_DEVICE __host__ __device__
#else
#define RLX_HOST_DEVICE
#endif

namespace rlx {

inline constexpr int kPhiloxRounds = 10;
inline constexpr uint32_t kPhiloxMultiplier0 = 0xD2511F53;
inline constexpr uint32_t kPhiloxMultiplier1 = 0xCD9E8D57;
inline constexpr uint32_t kPhiloxKeyStep0 = 0x9E3779B9;
inline constexpr uint32_t kPhiloxKeyStep1 = 0xBB67AE85;

struct PhiloxWords {
  uint32_t word0, word1, word2, word3;
};

/// The low half of `key` is the first key word.
RLX_HOST_DEVICE constexpr PhiloxWords philox(PhiloxWords counter, uint64_t key) {
  auto key0 = static_cast<uint32_t>(key);
  auto key1 = static_cast<uint32_t>(key >> 32);
  for (int round = 0; round < kPhiloxRounds; ++round) {
    const uint64_t product0 = uint64_t{kPhiloxMultiplier0} * counter.word0;
    const uint64_t product1 = uint64_t{kPhiloxMultiplier1} * counter.word2;
    counter = {static_cast<uint32_t>(product1 >> 32) ^ counter.word1 ^ key0,
               static_cast<uint32_t>(product1),
               static_cast<uint32_t>(product0 >> 32) ^ counter.word3 ^ key1,
               static_cast<uint32_t>(product0)};
    key0 += kPhiloxKeyStep0;
    key1 += kPhiloxKeyStep1;
  }
  return counter;
}

/// The key of a node's draws. A node without a seed passes 0, and gets the session's seed itself.
RLX_HOST_DEVICE constexpr uint64_t philoxKey(uint64_t sessionSeed, uint64_t nodeSeed) {
  // An odd multiplier spreads a small seed over both words, and maps no two seeds to one.
  return sessionSeed ^ (nodeSeed * 0x9E3779B97F4A7C15);
}

/// The random numbers of one execution of one node.
struct RandomSource {
  uint64_t key = 0;
  uint32_t stream = 0;     ///< Differs between the random nodes of a model.
  uint64_t execution = 0;  ///< How often the stream has been used before. 48 bits count.

  /// The counter packs 48 bits of `element`, 48 of `execution` and 32 of `stream`.
  RLX_HOST_DEVICE constexpr PhiloxWords counter(uint64_t element) const {
    const auto high = static_cast<uint32_t>((element >> 32 & 0xFFFF) | execution >> 32 << 16);
    return {static_cast<uint32_t>(element), high, static_cast<uint32_t>(execution), stream};
  }
  RLX_HOST_DEVICE constexpr PhiloxWords words(uint64_t element) const {
    return philox(counter(element), key);
  }
};

/// Uniform in [0, 1), from the word's upper 24 bits.
RLX_HOST_DEVICE constexpr float unitFloat(uint32_t word) {
  return static_cast<float>(word >> 8) * 0x1p-24F;
}

/// Uniform in [0, 1), from the upper 53 of the 64 bits.
RLX_HOST_DEVICE constexpr double unitDouble(uint32_t high, uint32_t low) {
  return static_cast<double>((uint64_t{high} << 32 | low) >> 11) * 0x1p-53;
}

}  // namespace rlx
