// The innermost loop: a few rows of unsigned bytes times up to four panels of signed ones.
//
// With VNNI it is vpdpbusd, which is exact. Other x86 vectors use vpmaddubsw, which adds two
// products in 16 bits and saturates. The compiler marks the steps where the weights don't rule
// that out (see weights.h), the kernel those where the activations don't, and the few steps with
// both marks are redone exactly. Where marks are many, and on any other CPU, operands are widened
// to 16 bits: here for a few rows, and by wide.h for more. So speed depends on the data, and
// results never do.
#pragma once

#include <cstdint>

#include "kernels/cpu/context.h"
#include "kernels/cpu/integer/weights.h"

namespace rlx::cpu::integer {

inline constexpr int kTilePanels = 4;
inline constexpr int kTileColumns = kTilePanels * kPanelColumns;
inline constexpr int kMaxTileRows = 6;
/// So many bytes after each row must be readable.
inline constexpr int kRowAlignment = 64;

struct Tile {
  const uint8_t* rows = nullptr;
  int64_t rowStride = 0;
  int rowCount = 0;
  const int8_t* panels = nullptr;
  int panelCount = 0;
  int64_t steps = 0;
  int64_t riskWords = 0;
  const Risks* rowRisks = nullptr;  ///< Of all the rows together.
  const Risks* panelRisks = nullptr;
  /// Memory to prefetch, and how many bytes of it for every two steps of a panel.
  const int8_t* upcoming = nullptr;
  int64_t upcomingRate = 0;
};

struct TileKernel {
  int rows = 0;  ///< The most that a tile may have.
  /// sums[row * kTileColumns + column] = the exact product, modulo 2^32.
  void (*multiply)(const Tile& tile, int32_t* sums) = nullptr;
  /// Gives a tile's rowRisks. Null where `multiply` doesn't read them.
  void (*findRisks)(const Tile& tile, Risks* risks) = nullptr;
  /// About how many more instructions a tile takes than with wide.h. Null where `findRisks` is.
  int64_t (*lossBesideWide)(const Tile& tile) = nullptr;
};

TileKernel tileKernelFor(Isa isa);

}  // namespace rlx::cpu::integer
