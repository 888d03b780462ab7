// Decides which buffer lies on which. Given that order, one pass finds valid offsets for any sizes.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace rlx::compiler {

struct Lifetime {
  int64_t typicalBytes;
  uint32_t first;  ///< The first and the last thunk at which it is live.
  uint32_t last;
};

/// One buffer, and those that it must lie above.
struct Stacked {
  uint32_t buffer;  ///< A position among the lifetimes, as are those in `above`.
  std::vector<uint32_t> above;
};

/// Every buffer once, each after those that it lies above. Of two that are ever live together, one
/// lies above the other, directly or through others. The order is that of a largest-first packing
/// at the typical sizes.
std::vector<Stacked> stackBuffers(std::span<const Lifetime> lifetimes);

}  // namespace rlx::compiler
