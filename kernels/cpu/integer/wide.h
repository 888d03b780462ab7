// Products of operands that were widened to 16 bits beforehand. Nothing saturates, so their speed
// doesn't depend on the data: with AVX2 it is about that of a tile that needs a few repairs.
#pragma once

#include <cstdint>

#include "kernels/cpu/context.h"
#include "kernels/cpu/integer/weights.h"

namespace rlx::cpu::integer {

/// A wide panel is int16[steps][2][16][2]: each column has two neighbours in depth side by side.
inline constexpr int kWideStepElements = kStepDepth * kPanelColumns;

/// sums[row, column] = sum over k of rows[row, k] * panel[k, column], modulo 2^32.
struct WideBlock {
  const int16_t* rows = nullptr;
  int64_t rowStride = 0;
  int64_t rowCount = 0;  ///< At least one, as are the steps.
  int64_t steps = 0;
  const int16_t* panel = nullptr;
  int32_t* sums = nullptr;
  int64_t sumStride = 0;
  /// Memory to prefetch meanwhile, and how many bytes of it for each step.
  const void* upcoming = nullptr;
  int64_t upcomingRate = 0;
};

struct WideKernels {
  void (*multiply)(const WideBlock& block);
  /// Both sides have room for `length`, rounded up to 16, in each row.
  void (*widenRows)(const uint8_t* rows, int64_t rowStride, int64_t rowCount, int64_t length,
                    int16_t* wide, int64_t wideStride);
  /// From a panel of weights.h.
  void (*widenPanel)(const int8_t* panel, int64_t steps, int16_t* wide);
};

/// Null with VNNI, whose products of bytes are exact and faster.
const WideKernels* wideKernelsFor(Isa isa);

/// AVX-512 serves integer products only with VNNI.
Isa integerIsaFor(Isa isa);

}  // namespace rlx::cpu::integer
