// What the kernels of a blocked product work on: a few rows of the left-hand side, times a panel
// from each of a few streams.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/cpu/blocked/layout.h"
#include "kernels/cpu/context.h"
#include "kernels/cpu/dense/epilogue.h"

namespace rlx::cpu {

/// Six rows of a panel take 12 of AVX2's 16 registers.
inline constexpr int kMaxPanelRows = 6;
/// Memory delivers a third more to several long streams than to one.
inline constexpr int kMaxStreams = 4;

/// Rounded inputs lie as [depth / kRunDepth, row of the tile, kRunDepth], so that a kernel finds
/// all its rows at fixed offsets from one address.
inline constexpr int64_t kRunDepth = 8;

/// A block of an input row is about `scale` times its 16-bit numbers. These lie as
/// [block, row of the tile].
struct RoundedBlock {
  float scale;
  float sum;       ///< Of the numbers.
  int32_t offset;  ///< What the middle code takes from a product, if the matrix has no zeros.
};

/// A part of y, with the epilogue that starts there.
struct ResultPart {
  int64_t rows = 0;
  int64_t columns = 0;
  float* y = nullptr;
  int64_t yStride = 0;
  Epilogue epilogue;
};

/// A kernel adds the product of its rows with each panel to `sums`.
struct PanelTile {
  const BlockedLayout* layout = nullptr;
  int64_t streams = 0;
  /// Those beyond `streams` are readable too, and their sums may be overwritten.
  std::array<const std::byte*, kMaxStreams> panels{};
  /// A kernel prefetches from here, and moves these on by `prefetchStep` for each block of codes or
  /// row of floats. The tiles of a panel thus share the wait for the weights that come next.
  std::array<uintptr_t, kMaxStreams> upcoming{};
  int64_t prefetchStep = 0;

  /// The left-hand side as floats, which with codes are padded with zeros to whole blocks, or
  const float* a = nullptr;
  int64_t aStride = 0;
  /// rounded.
  const int16_t* rounded = nullptr;
  const RoundedBlock* blocks = nullptr;

  /// Only for Float16, whose sums are taken as dense/block.h takes them: in steps of this depth,
  /// of which the first starts from the bias.
  int64_t depthStep = 0;
  alignas(kScratchAlignment) float bias[kMaxStreams][kPanelColumns] = {};
  alignas(kScratchAlignment) float sums[kMaxStreams][kMaxPanelRows][kPanelColumns] = {};
  std::array<ResultPart, kMaxStreams> results;  ///< Where the sums go afterwards.
};

/// The kernels for one format and one kind of input. A row's sums have the same bits in all.
struct TileKernels {
  using Multiply = void (*)(PanelTile& tile);

  int64_t mostRows = 0;
  /// With more rows than this many tiles hold, it costs less to decode a panel once, into scratch.
  int64_t mostTiles = 0;
  std::array<Multiply, kMaxPanelRows> byRows{};  ///< Indexed by the rows less one.
};

/// Cuts rows into the fewest tiles. They differ by at most a row, since a low one is slow.
class RowTiles {
 public:
  RowTiles() = default;
  RowTiles(int64_t rows, int64_t mostRows)
      : count_(divideRoundingUp(rows, mostRows)), low_(rows / count_), tallTiles_(rows % count_) {}

  int64_t count() const { return count_; }
  IndexRange operator[](int64_t tile) const { return {start(tile), start(tile + 1)}; }

 private:
  int64_t start(int64_t tile) const {
    return tile * low_ + (tile < tallTiles_ ? tile : tallTiles_);
  }

  int64_t count_ = 0;
  int64_t low_ = 0;
  int64_t tallTiles_ = 0;
};

}  // namespace rlx::cpu
