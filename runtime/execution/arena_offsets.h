// The one rule for where buffers lie in an arena. Sessions follow it to place them, the compiler to
// bound the arena, and rlx-inspect to draw it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/shape.h"
#include "runtime/plan/plan_header.h"

namespace rlx::runtime {

/// A schedule's floor is the top of the enclosing buffers that it lies above, a stage's base that
/// of the earlier stages' buffers, and a buffer starts at the top of its own stage's that it lies
/// above. Buffers go by their index, which must be below the count.
class ArenaOffsets {
 public:
  explicit ArenaOffsets(size_t bufferCount) : extents_(bufferCount) {}

  /// Where the highest of `buffers` ends, and at least `floor`.
  template <typename Indices>
  int64_t topOf(const Indices& buffers, int64_t floor) const {
    for (const uint32_t buffer : buffers) floor = std::max(floor, extents_[buffer].end);
    return floor;
  }

  /// Returns where it ends.
  template <typename Indices>
  int64_t place(uint32_t buffer, int64_t bytes, const Indices& above, int64_t base) {
    const int64_t start = topOf(above, base);
    extents_[buffer] = {start, start + roundUp(bytes, kBufferAlignment)};
    return extents_[buffer].end;
  }

  int64_t startOf(uint32_t buffer) const { return extents_[buffer].start; }

 private:
  struct Extent {
    int64_t start = 0;
    int64_t end = 0;
  };

  std::vector<Extent> extents_;
};

}  // namespace rlx::runtime
