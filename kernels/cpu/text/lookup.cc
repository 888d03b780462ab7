#include "kernels/cpu/text/lookup.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "kernels/shape.h"

namespace rlx::cpu {
namespace {

constexpr uint64_t kPositionBits = 0xFFFF'FFFF;
constexpr int64_t kTaskElements = 4096;

uint64_t hashOf(uint64_t word) {
  const auto folded = [](uint64_t x) {
    const __uint128_t product = __uint128_t{x} * 0x9E37'79B9'7F4A'7C15;
    return static_cast<uint64_t>(product >> 64) ^ static_cast<uint64_t>(product);
  };
  return folded(folded(word));
}

template <typename Word>
uint64_t wordAt(const char* bytes) {
  Word word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

/// The last words overlap, which spares a loop over single bytes.
uint64_t hashOf(std::string_view text) {
  const char* bytes = std::to_address(text.begin());
  const size_t size = text.size();
  uint64_t hash = hashOf(size);
  if (size > 8) {
    for (size_t start = 0; start + 8 < size; start += 8) {
      hash = hashOf(hash ^ wordAt<uint64_t>(bytes + start));
    }
    return hashOf(hash ^ wordAt<uint64_t>(bytes + size - 8));
  }
  if (size >= 4) {
    return hashOf(hash ^ wordAt<uint32_t>(bytes) ^ wordAt<uint32_t>(bytes + size - 4) << 32);
  }
  if (size == 0) return hash;
  return hashOf(hash ^ wordAt<uint8_t>(bytes) ^ wordAt<uint8_t>(bytes + size / 2) << 8 ^
                wordAt<uint8_t>(bytes + size - 1) << 16);
}

struct Probe {
  size_t slot;
  int64_t position;  ///< -1 where the key is absent, and `slot` is then where it would go.
};

template <typename IsAt>
Probe probe(std::span<const uint64_t> slots, uint64_t hash, size_t keyCount, const IsAt& isAt) {
  const size_t mask = slots.size() - 1;
  size_t slot = hash & mask;
  for (size_t left = slots.size(); left > 0 && slots[slot] != 0; --left) {
    const uint64_t position = (slots[slot] & kPositionBits) - 1;
    if ((slots[slot] ^ hash) <= kPositionBits && position < keyCount && isAt(position)) {
      return {slot, static_cast<int64_t>(position)};
    }
    slot = (slot + 1) & mask;
  }
  return {slot, -1};
}

template <typename Key>
void fillWith(std::span<const Key> keys, std::span<uint64_t> slots) {
  for (size_t position = 0; position < keys.size(); ++position) {
    const uint64_t hash = hashOf(keys[position]);
    const auto isAt = [&](size_t other) { return keys[other] == keys[position]; };
    slots[probe(slots, hash, keys.size(), isAt).slot] = (hash & ~kPositionBits) | (position + 1);
  }
}

int64_t positionOf(const LookupTable& table, uint64_t bits) {
  if (table.kind == KeyKind::String) {
    const std::string_view text = table.pools[bits];
    const auto isAt = [&](size_t position) { return table.pools[table.keys[position]] == text; };
    return probe(table.slots, hashOf(text), table.keys.size(), isAt).position;
  }
  const uint64_t key = table.kind == KeyKind::Float ? lookupKey(std::bit_cast<double>(bits)) : bits;
  const auto isAt = [&](size_t position) { return table.keys[position] == key; };
  return probe(table.slots, hashOf(key), table.keys.size(), isAt).position;
}

}  // namespace

uint64_t lookupKey(double number) {
  if (std::isnan(number)) return ~uint64_t{0};
  return number == 0 ? 0 : std::bit_cast<uint64_t>(number);
}

void fillSlots(std::span<const uint64_t> keys, std::span<uint64_t> slots) {
  fillWith(keys, slots);
}

void fillSlots(std::span<const std::string_view> keys, std::span<uint64_t> slots) {
  fillWith(keys, slots);
}

void lookUp(const Context& context, const LookupTable& table, std::span<const uint64_t> x,
            int64_t* positions) {
  const int64_t count = std::ssize(x);
  parallelFor(context, divideRoundingUp(count, kTaskElements), [&](int64_t task, int /*worker*/) {
    const int64_t first = task * kTaskElements;
    for (int64_t index = first; index < std::min(count, first + kTaskElements); ++index) {
      // Rows of tokens end in a long run of one filler.
      const bool isRepeat = index > first && x[index] == x[index - 1];
      positions[index] = isRepeat ? positions[index - 1] : positionOf(table, x[index]);
    }
  });
}

}  // namespace rlx::cpu
