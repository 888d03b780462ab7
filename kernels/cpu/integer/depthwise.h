#pragma once

#include <cstdint>

#include "kernels/cpu/context.h"
#include "kernels/cpu/dense/epilogue.h"

namespace rlx::cpu::integer {

struct DepthwiseTile {
  /// For each pixel, the input pixel under each of its `2 * tapPairs` taps.
  const uint8_t* const* taps = nullptr;
  int64_t tapPairs = 0;
  int64_t pixels = 0;
  bool isSigned = false;
  const int16_t* weights = nullptr;  ///< As weights.h lays them out.
  int64_t paddedChannels = 0;
  IndexRange channels;  ///< At most kTileColumns, from a multiple of that on.
};

/// sums[pixel * kTileColumns + channel - channels.begin] = the sum over the taps, with signed
/// inputs taken as unsigned ones with the top bit flipped.
void multiplyDepthwise(Isa isa, const DepthwiseTile& tile, int32_t* sums);

}  // namespace rlx::cpu::integer
