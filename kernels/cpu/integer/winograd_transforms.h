// The transforms of winograd.h that a run does, at the points 0, 1, -1, 2, -2 and infinity.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/cpu/context.h"

namespace rlx::cpu::integer {

inline constexpr int kWinogradTile = 4;
inline constexpr int kWinogradSide = kWinogradTile + 2;
inline constexpr int kWinogradPoints = kWinogradSide * kWinogradSide;
inline constexpr int kFewestWinogradInputs = 16;

struct WinogradInput {
  std::array<const uint8_t*, kWinogradPoints> pixels;  ///< Row-major.
  int64_t channels;
  uint8_t zero;  ///< As it is stored.
  bool isSigned;
  int16_t* points;
  int64_t pointStride;
};

struct WinogradTransforms {
  void (*input)(const WinogradInput& tile);
  /// From products[point][tile][16] to the first 16 columns of sums[4][tile][4][kTileColumns].
  void (*output)(const int32_t* products, int64_t pointStride, int64_t tiles, int32_t* sums);
};

/// Null where wideKernelsFor() is.
const WinogradTransforms* winogradTransformsFor(Isa isa);

}  // namespace rlx::cpu::integer
