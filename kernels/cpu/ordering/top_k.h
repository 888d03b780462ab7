#pragma once

#include <cstdint>
#include <limits>

#include "kernels/cpu/context.h"
#include "kernels/element_type.h"
#include "kernels/shape.h"

namespace rlx::cpu {

/// The first k elements of each line in sorted order, with their positions: values[o, j, i] and
/// indices[o, j, i] for j < k. Ties keep their order, and NaN is greater than every number. With k
/// equal to the axis this is a stable sort; a smaller k sorts only what passes a threshold.
class TopK {
 public:
  static constexpr int64_t kLongestAxis = std::numeric_limits<int32_t>::max();

  /// `type` must be orderable (see keys.h), and 0 <= k <= shape.axis <= kLongestAxis.
  TopK(ElementType type, AxisShape shape, int64_t k, bool descending);

  int64_t scratchBytes(int workers) const;
  /// Neither result may overlap x.
  void run(const Context& context, const void* x, void* values, int64_t* indices) const;

 private:
  /// Where each array starts in a worker's scratch.
  struct ScratchLayout {
    int64_t keys, spareKeys, positions, sparePositions, line, floats, filter, end;
  };

  template <typename Bits>
  void selectLine(const Context& context, const Bits* x, Bits* values, int64_t* indices,
                  std::byte* scratch) const;

  ElementType type_;
  AxisShape shape_;
  int64_t k_;
  bool descending_;
  bool filters_;
  bool takesFew_;
  int64_t linesPerTask_;
  ScratchLayout layout_{};
};

}  // namespace rlx::cpu
