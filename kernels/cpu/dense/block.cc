#include "kernels/cpu/dense/block.h"

#include <algorithm>
#include <array>
#include <utility>

#include "kernels/cpu/dispatch.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/dense/block.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/dense/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE::dense {
namespace {

// Two FMA units with a latency of four need eight independent sums. Six rows of two vectors take
// 12 + 2 + 1 of 16 registers, and six rows of four take 24 + 4 + 1 of 32. Blocks of fewer rows get
// wider tiles, which also read several streams of weights at once. Memory delivers most to about
// four streams, so a single row spans no more than four panels.
constexpr int kTileVectors = kLanes == 16 ? 4 : 2;
constexpr int kWideVectors = 4;
constexpr int kSingleRowVectors = kLanes == 8 ? 8 : 4;
constexpr int kUnroll = 4;
constexpr int kLineFloats = 16;
constexpr int kStreams = 4;
constexpr int kStripPanels = divideRoundingUp(kTileVectors * kLanes, kPanelColumns);
/// Other tiles are so wide, or so slow, that addresses are a small share of their instructions.
constexpr bool kHasLeanTile = kLanes == 8;
/// With so many tiles to a strip, one prefetch in eight steps covers a panel.
constexpr int64_t kLeanTiles = 2 * kUnroll;

/// The columns of a block that one tile spans.
struct Strip {
  int64_t column;
  int64_t columns;
  const float* weights;
  const float* bias;  ///< Readable in whole vectors.
  /// Walks through the next strip's weights, so that they come from memory during this one.
  uintptr_t prefetch;
  int64_t prefetchStep;  ///< In bytes, for kUnroll steps in depth.
  int64_t streamStride;  ///< In bytes, between the places that are prefetched together.
};

template <int kCount>
HWY_INLINE void prefetchStreams(uintptr_t address, int64_t stride) {
  RLX_UNROLLED
  for (int stream = 0; stream < kCount; ++stream) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the address may lie past the weights.
    __builtin_prefetch(reinterpret_cast<void*>(address + stream * stride), 0, 2);
  }
}

/// Finishes a tile whose last vector reaches past the last column.
HWY_NOINLINE void storePartialTile(const Block& block, const Strip& strip, IndexRange rows,
                                   const float* sums) {
  const Vector lowest = hn::Set(kFloats, block.epilogue.lowest);
  const Vector highest = hn::Set(kFloats, block.epilogue.highest);
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const float* residual = block.epilogue.from(row, strip.column).residual;
    float* y = block.y + row * block.yStride + strip.column;
    for (int64_t column = 0; column < strip.columns; column += kLanes, sums += kLanes) {
      const int64_t count = std::min<int64_t>(kLanes, strip.columns - column);
      Vector value = hn::Load(kFloats, sums);
      if (residual != nullptr) value = hn::Add(value, load<true>(residual + column, count));
      store<true>(clamp(value, lowest, highest), y + column, count);
    }
  }
}

template <int kRows, int kVectors>
struct Tile {
  Vector sums[kRows][kVectors];

  template <typename Step>
  HWY_INLINE void forEach(const Step& step) {
    RLX_UNROLLED
    for (int row = 0; row < kRows; ++row) {
      RLX_UNROLLED
      for (int vector = 0; vector < kVectors; ++vector) step(sums[row][vector], row, vector);
    }
  }

  HWY_INLINE void accumulate(const float* const (&a)[kRows], int64_t index, const float* b,
                             int64_t panelStride) {
    Vector weights[kVectors];
    RLX_UNROLLED
    for (int vector = 0; vector < kVectors; ++vector) {
      weights[vector] = hn::LoadU(kFloats, b + panelOffset(vector * kLanes, panelStride));
    }
    forEach([&](Vector& sum, int row, int vector) HWY_ATTR {
      const Vector factor = hn::Set(kFloats, a[row][index]);
      if constexpr (kRows == 1) {
        // This lets the load merge with the product, so that more of them are in flight.
        sum = hn::MulAdd(factor, weights[vector], sum);
      } else {
        accumulateInPlace(sum, factor, weights[vector]);
      }
    });
  }

  /// Calls `step(sum, address)` with each sum's place in a matrix.
  template <typename T, typename Step>
  HWY_INLINE void forEachIn(T* line, int64_t stride, const Step& step) {
    forEach([&](Vector& sum, int row, int64_t vector) HWY_ATTR {
      if (row > 0 && vector == 0) advance(line, stride);
      step(sum, line + vector * kLanes);
    });
  }

  template <bool kLean>
  HWY_INLINE void multiply(const Block& block, Strip& strip, int64_t firstRow) {
    constexpr int kSteps = kLean ? 2 * kUnroll : kUnroll;
    constexpr int kPeriod = kStripPanels == 1 ? kSteps : kUnroll / 2;
    const float* a[kRows];
    RLX_UNROLLED
    for (int row = 0; row < kRows; ++row) a[row] = block.rows[firstRow + row];
    const int64_t panelStride = block.b.panelStride;
    const int64_t rowStride = kLean ? kPanelColumns : block.b.rowStride;
    const int64_t prefetchStep =
        kPeriod < kUnroll ? (strip.prefetchStep + 1) / 2 : strip.prefetchStep * (kPeriod / kUnroll);
    const float* b = strip.weights;
    uintptr_t prefetch = strip.prefetch;
    int64_t segment = 0;
    do {
      int64_t index = block.segments[segment];
      const int64_t unrolledEnd = index + (block.segmentDepth & -kSteps);
      for (; index < unrolledEnd; advance(index, kSteps)) {
        RLX_UNROLLED
        for (int step = 0; step < kSteps; ++step) {
          if (kRows > 2 && step % kPeriod == 0) {
            prefetchStreams<kLean ? 1 : kStreams>(prefetch, strip.streamStride);
            advance(prefetch, prefetchStep);
          }
          accumulate(a, index + step, b + (kLean ? step * rowStride : 0), panelStride);
          if constexpr (!kLean) advance(b, rowStride);
        }
        if constexpr (kLean) advance(b, kSteps * rowStride);
      }
      for (int64_t left = block.segmentDepth & (kSteps - 1); left > 0; --left) {
        accumulate(a, index, b, panelStride);
        advance(index, 1);
        advance(b, rowStride);
      }
    } while (++segment < block.segmentCount);
    strip.prefetch = prefetch;
  }

  HWY_INLINE void finish(const Block& block, const Strip& strip, int64_t firstRow) {
    if (HWY_UNLIKELY(strip.columns != kVectors * kLanes)) {
      HWY_ALIGN float spilled[kRows][kVectors][kLanes];
      forEach([&](Vector& sum, int row, int vector)
                  HWY_ATTR { hn::Store(sum, kFloats, spilled[row][vector]); });
      storePartialTile(block, strip, {firstRow, firstRow + kRows}, spilled[0][0]);
      return;
    }
    const Epilogue& epilogue = block.epilogue;
    if (epilogue.residual != nullptr) {
      const int64_t stride = epilogue.residualStride;
      forEachIn(epilogue.residual + firstRow * stride + strip.column, stride,
                [](Vector& sum, const float* residual)
                    HWY_ATTR { sum = hn::Add(sum, hn::LoadU(kFloats, residual)); });
    }
    if (epilogue.lowest > Epilogue().lowest) {
      const Vector lowest = hn::Set(kFloats, epilogue.lowest);
      forEach([&](Vector& sum, int, int) HWY_ATTR { sum = atLeast(sum, lowest); });
    }
    if (epilogue.highest < Epilogue().highest) {
      const Vector highest = hn::Set(kFloats, epilogue.highest);
      forEach([&](Vector& sum, int, int) HWY_ATTR { sum = atMost(sum, highest); });
    }
    forEachIn(block.y + firstRow * block.yStride + strip.column, block.yStride,
              [](Vector& sum, float* y) HWY_ATTR { hn::StoreU(sum, kFloats, y); });
  }
};

/// Asks for the lines that a tile will finish with, which its strided rows hide from the hardware.
template <int kRows, int kColumns>
HWY_INLINE void prefetchTile(const float* line, int64_t stride) {
  RLX_UNROLLED
  for (int row = 0; row < kRows; ++row) {
    RLX_UNROLLED
    for (int column = 0; column < kColumns; column += kLineFloats) {
      __builtin_prefetch(line + column);
    }
    advance(line, stride);
  }
}

/// Computes a strip's `rows`, which are a multiple of kRows. The lean form takes packed panels and
/// many tiles, in a tenth fewer instructions, which counts where two threads share a core.
template <int kRows, int kVectors, bool kLean = false>
HWY_NOINLINE void multiplyStrip(const Block& block, Strip& strip, IndexRange rows) {
  const Epilogue& epilogue = block.epilogue;
  for (int64_t row = rows.begin; row < rows.end; row += kRows) {
    if constexpr (kRows > 3) {
      prefetchTile<kRows, kVectors * kLanes>(block.y + row * block.yStride + strip.column,
                                             block.yStride);
      if (epilogue.residual != nullptr) {
        prefetchTile<kRows, kVectors * kLanes>(
            epilogue.residual + row * epilogue.residualStride + strip.column,
            epilogue.residualStride);
      }
    }
    Tile<kRows, kVectors> tile;
    tile.forEach([&](Vector& sum, int, int64_t vector)
                     HWY_ATTR { sum = hn::LoadU(kFloats, strip.bias + vector * kLanes); });
    tile.template multiply<kLean>(block, strip, row);
    tile.finish(block, strip, row);
  }
}

using StripKernel = void (*)(const Block&, Strip&, IndexRange);

/// The widest tile for blocks of this many rows. All narrower ones of up to four vectors exist too.
constexpr int widestTile(int64_t rows) {
  if (rows == 1) return kSingleRowVectors;
  return rows == 2 ? kWideVectors : kTileVectors;
}

template <int kRows>
constexpr std::array<StripKernel, kSingleRowVectors + 1> stripKernelsOf() {
  std::array<StripKernel, kSingleRowVectors + 1> kernels{nullptr, multiplyStrip<kRows, 1>,
                                                         multiplyStrip<kRows, 2>};
  if constexpr (widestTile(kRows) >= kWideVectors) {
    kernels[3] = multiplyStrip<kRows, 3>;
    kernels[4] = multiplyStrip<kRows, 4>;
  }
  kernels[widestTile(kRows)] = multiplyStrip<kRows, widestTile(kRows)>;
  return kernels;
}

/// Indexed by rows less one, then by vectors.
constexpr std::array kStripKernels = {stripKernelsOf<1>(), stripKernelsOf<2>(),
                                      stripKernelsOf<3>(), stripKernelsOf<4>(),
                                      stripKernelsOf<5>(), stripKernelsOf<kTileRows>()};

constexpr int64_t kWidestStrip = int64_t{kSingleRowVectors} * kLanes;
alignas(kScratchAlignment) constexpr float kNoBias[kWidestStrip] = {};

/// Computes a single row's first `strips` whole strips. Each tile takes panels that lie `strips`
/// apart, so that the next one goes on where it stopped: memory delivers more to long streams.
void multiplyInStreams(const Block& block, int64_t strips) {
  HWY_ALIGN float bias[kWidestStrip] = {};
  HWY_ALIGN float sums[kWidestStrip];
  const Epilogue& epilogue = block.epilogue;
  Block spread = block;
  spread.b.panelStride *= strips;
  spread.y = sums;
  if (epilogue.residual != nullptr) spread.epilogue.residual = sums;
  for (int64_t first = 0; first < strips; ++first) {
    const auto forEachVector = [&](const auto& step) HWY_ATTR {
      for (int64_t at = 0; at < kWidestStrip; at += kLanes) {
        step(at, (first + at / kPanelColumns * strips) * kPanelColumns + at % kPanelColumns);
      }
    };
    const auto gather = [&](const float* source, float* target) HWY_ATTR {
      if (source == nullptr) return;
      forEachVector([&](int64_t at, int64_t column) HWY_ATTR {
        hn::Store(hn::LoadU(kFloats, source + column), kFloats, target + at);
      });
    };
    gather(epilogue.bias, bias);
    gather(epilogue.residual, sums);
    Strip strip{.columns = kWidestStrip,
                .weights = block.b.data + first * block.b.panelStride,
                .bias = bias};
    kStripKernels[0][kSingleRowVectors](spread, strip, {0, 1});
    forEachVector([&](int64_t at, int64_t column) HWY_ATTR {
      hn::StoreU(hn::Load(kFloats, sums + at), kFloats, block.y + column);
    });
  }
}

/// Whether streams would be long enough to repay gathering each tile's columns.
bool suitsStreams(const Block& block) {
  constexpr int64_t kFewestStrips = 3;
  constexpr int64_t kLeastDepth = 256;
  return block.rowCount == 1 && kWidestStrip > kPanelColumns &&
         block.columns >= kFewestStrips * kWidestStrip && block.segmentDepth >= kLeastDepth &&
         block.b.rowStride == kPanelColumns;
}

/// Together the tiles of a strip go through the next one once. A strip of several panels has a
/// stream in each. Where few tiles wait for memory, a single panel is fetched in quarters.
Strip planPrefetches(const Block& block, int64_t tiles, bool isLean) {
  constexpr int64_t kLineBytes = kLineFloats * sizeof(float);
  const int64_t wholeStep = divideRoundingUp(kUnroll * kLineBytes, tiles);
  if (kStripPanels > 1) {
    return {.prefetchStep = std::min(wholeStep, 2 * kLineBytes),
            .streamStride = block.b.panelStride * int64_t{sizeof(float)}};
  }
  if (isLean) return {.prefetchStep = wholeStep};
  return {.prefetchStep = divideRoundingUp(wholeStep, kStreams),
          .streamStride = block.segmentCount * block.segmentDepth * kLineBytes / kStreams};
}

/// Whether the block is one tile of one panel's width, which memory can't keep busy.
bool suitsDistantPanels(const Block& block) {
  return kTileVectors * kLanes == kPanelColumns && block.rowCount > 2 &&
         block.rowCount < kTileRows && block.b.rowStride == kPanelColumns &&
         block.columns >= kStreams * kPanelColumns;
}

/// Computes the block's first panels, in fours that lie far apart, while the next four are
/// prefetched: those streams are longer than the quarters of a panel. Leaves `strip` after them.
void multiplyDistantPanels(const Block& block, Strip& strip) {
  const Panels& b = block.b;
  const int64_t rounds = block.columns / (kStreams * kPanelColumns);
  const int64_t quarter = strip.streamStride;
  strip.columns = kPanelColumns;
  strip.streamStride = rounds * b.panelStride * int64_t{sizeof(float)};
  for (int64_t round = 0; round < rounds; ++round) {
    const float* next = block.upcoming != nullptr ? block.upcoming : b.data;
    if (round + 1 < rounds) next = b.data + (round + 1) * b.panelStride;
    strip.prefetch = reinterpret_cast<uintptr_t>(next);
    for (int64_t panel = round; panel < kStreams * rounds; panel += rounds) {
      strip.column = panel * kPanelColumns;
      strip.weights = b.data + panel * b.panelStride;
      strip.bias = block.epilogue.bias != nullptr ? block.epilogue.bias + strip.column : kNoBias;
      kStripKernels[block.rowCount - 1][kTileVectors](block, strip, {0, block.rowCount});
    }
  }
  strip.column = rounds * kStreams * kPanelColumns;
  strip.streamStride = quarter;
}

}  // namespace

void multiplyBlock(const Block& block) {
  // Tiles differ by at most one row, as a last tile of one or two would wait on FMA latency.
  const int64_t tiles = divideRoundingUp(block.rowCount, kTileRows);
  const int64_t tall = tiles == 1 ? block.rowCount : divideRoundingUp(block.rowCount, tiles);
  const int64_t tallRows = (block.rowCount - tiles * (tall - 1)) * tall;
  const int64_t widest = int64_t{widestTile(tall)} * kLanes;
  const Panels& b = block.b;
  const bool isLean =
      kHasLeanTile && tall == kTileRows && tiles >= kLeanTiles && b.rowStride == kPanelColumns;

  Strip strip = planPrefetches(block, tiles, isLean);
  if (suitsStreams(block)) {
    multiplyInStreams(block, block.columns / kWidestStrip);
    strip.column = block.columns / kWidestStrip * kWidestStrip;
  }
  if (suitsDistantPanels(block)) multiplyDistantPanels(block, strip);
  for (; strip.column < block.columns; strip.column += strip.columns) {
    strip.columns = std::min(widest, block.columns - strip.column);
    if (strip.columns < widest) {
      strip.columns = std::min(strip.columns, int64_t{kWideVectors} * kLanes);
    }
    const int64_t vectors = divideRoundingUp(strip.columns, kLanes);

    HWY_ALIGN float paddedBias[kWidestStrip];
    strip.bias = block.epilogue.bias != nullptr ? block.epilogue.bias + strip.column : kNoBias;
    if (strip.columns != vectors * kLanes) {
      hn::Store(hn::Zero(kFloats), kFloats, paddedBias + (vectors - 1) * kLanes);
      std::copy_n(strip.bias, strip.columns, paddedBias);
      strip.bias = paddedBias;
    }

    strip.weights = b.data + panelOffset(strip.column, b.panelStride);
    const int64_t nextColumn = strip.column + strip.columns;
    const float* next = block.upcoming != nullptr ? block.upcoming : b.data;
    if (nextColumn < block.columns) next = b.data + panelOffset(nextColumn, b.panelStride);
    strip.prefetch = reinterpret_cast<uintptr_t>(next);

    if (isLean && vectors == kTileVectors) {
      multiplyStrip<kTileRows, kTileVectors, kHasLeanTile>(block, strip, {0, tallRows});
      multiplyStrip<kTileRows - 1, kTileVectors, kHasLeanTile>(block, strip,
                                                               {tallRows, block.rowCount});
      continue;
    }
    kStripKernels[tall - 1][vectors](block, strip, {0, tallRows});
    if (tallRows < block.rowCount) {
      kStripKernels[tall - 2][vectors](block, strip, {tallRows, block.rowCount});
    }
  }
}

}  // namespace rlx::cpu::HWY_NAMESPACE::dense
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rlx::cpu {

BlockKernel blockKernel(Isa isa) {
  return RLX_FOR_ISA(isa, dense::multiplyBlock);
}

}  // namespace rlx::cpu
#endif
