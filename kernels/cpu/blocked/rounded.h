// The vector kernels that multiply codes as integers, by inputs that are rounded to 16 bits.
//
// A block's products are summed exactly, in 32 bits, and the blocks in order, in float32. So a row
// has the same bits whichever of these kernels it meets. Inputs of 8 bits would be multiplied up to
// half as fast again on AVX2, but one large input would leave its neighbours no digits, and the
// last bit of a float could move a result by a part in a hundred.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/blocked/tile.h"

namespace rlx::cpu {

/// A widened panel has blocks of float32 scales, float32 zeros if there are any, and a line for
/// each pair of rows. Its codes take 16 bits; without zeros, they count from the middle code.
inline int64_t widenedHeaderBytes(const BlockedLayout& layout) {
  return (layout.hasZeros ? 2 : 1) * kCodeLineBytes;
}
inline int64_t widenedPanelBytes(const BlockedLayout& layout) {
  return layout.blocks() * (widenedHeaderBytes(layout) + layout.blockDepth / 2 * kCodeLineBytes);
}

/// These take only layouts with codes.
struct RoundedKernels {
  /// Rounds one of the `tileRows` rows of a tile, and pads it to whole blocks. The targets are that
  /// row's first places. A block that isn't finite gets a scale of NaN.
  void (*round)(const BlockedLayout& layout, const float* row, int64_t tileRows, int16_t* rounded,
                RoundedBlock* blocks);
  /// For panels as they are stored.
  const TileKernels* (*tilesFor)(BlockFormat format);
  /// The target is aligned to kScratchAlignment.
  void (*widen)(const BlockedLayout& layout, const std::byte* panel, std::byte* target);
  TileKernels widenedTiles;
};

const RoundedKernels& roundedKernels(Isa isa);

}  // namespace rlx::cpu
