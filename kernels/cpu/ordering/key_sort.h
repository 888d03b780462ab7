#pragma once

#include <cstdint>

#include "kernels/cpu/context.h"

namespace rlx::cpu {

/// Keys with their positions, and as much room again.
template <typename Key>
struct KeyArrays {
  Key* keys;
  uint32_t* positions;
  Key* spareKeys;
  uint32_t* sparePositions;
};

/// Sorts stably by ascending key. Returns the positions in that order, in one of the two arrays.
/// Up to about 200 keys are ranked by counting, and more go through a radix sort.
/// Where the context must stop, they are all there, in any order.
const uint32_t* sortByKey(const Context& context, KeyArrays<uint32_t> arrays, int64_t count);
const uint32_t* sortByKey(const Context& context, KeyArrays<uint64_t> arrays, int64_t count);

}  // namespace rlx::cpu
