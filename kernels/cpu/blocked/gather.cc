#include "kernels/cpu/blocked/gather.h"

#include <algorithm>
#include <array>

#include "kernels/cpu/blocked/panel.h"

namespace rlx::cpu {

void readColumn(Isa isa, const BlockedLayout& layout, const std::byte* matrix, int64_t column,
                float* y) {
  const std::byte* panel = matrix + column / kPanelColumns * layout.panelBytes();
  // The whole panel comes from memory anyway, so expanding all 16 columns costs little more.
  alignas(kScratchAlignment) std::array<float, kMaxCodeBlockDepth * kPanelColumns> expanded;
  for (int64_t first = 0; first < layout.depth; first += layout.blockDepth) {
    const IndexRange rows{first, std::min(first + layout.blockDepth, layout.depth)};
    const float* values = expanded.data();
    if (layout.format == BlockFormat::Float32) {
      values = reinterpret_cast<const float*>(panel) + first * kPanelColumns;
    } else {
      panelKernels(isa).expand(layout, panel, rows, expanded.data());
    }
    for (int64_t row = 0; row < rows.size(); ++row) {
      y[first + row] = values[row * kPanelColumns + column % kPanelColumns];
    }
  }
}

}  // namespace rlx::cpu
