// Hash tables that are filled at compile time. Plans store them, so the hashes must never change.
//
// A table has a power of two of slots. A free one is 0. Another holds the upper half of a key's
// hash and, below it, one more than that key's position. A key lies in the first slot that was free
// at or after the one that the hash's low bits name.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "kernels/cpu/context.h"
#include "kernels/cpu/text/handle.h"

namespace rlx::cpu {

/// The bits of a float, made equal for the two zeros and for all NaNs.
uint64_t lookupKey(double number);

/// `slots` are all free, and more than the keys. Of equal keys, the last is the one that is found.
void fillSlots(std::span<const uint64_t> keys, std::span<uint64_t> slots);
void fillSlots(std::span<const std::string_view> keys, std::span<uint64_t> slots);

enum class KeyKind : uint8_t { Integer, Float, String };

struct LookupTable {
  KeyKind kind;
  std::span<const uint64_t> keys;
  std::span<const uint64_t> slots;  ///< Not empty.
  StringPools pools;
};

/// positions[i] = where x[i] is among the keys, or -1. x holds the bits of an int64, a float64 or a
/// handle. Whatever the table holds, this ends and stays inside it.
void lookUp(const Context& context, const LookupTable& table, std::span<const uint64_t> x,
            int64_t* positions);

}  // namespace rlx::cpu
