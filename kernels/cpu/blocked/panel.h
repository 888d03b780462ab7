// The vector kernels that turn the panels of a blocked matrix into floats.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/blocked/tile.h"

namespace rlx::cpu {

/// None of these takes Float32.
struct PanelKernels {
  /// Writes rows [rows.begin, rows.end) of a panel as floats, 16 to a row. With codes, they start
  /// at a block, and the last block is written whole.
  void (*expand)(const BlockedLayout& layout, const std::byte* panel, IndexRange rows,
                 float* target);
  /// y = clamp(sums + bias + residual), for at most a panel's columns. Sums are 16 to a row,
  /// and those that were read are left zero.
  void (*store)(float* sums, const ResultPart& part);
  /// For inputs that stay floats. Null for a format that is only multiplied once expanded.
  const TileKernels* (*tilesFor)(BlockFormat format);
};

const PanelKernels& panelKernels(Isa isa);

}  // namespace rlx::cpu
