#include "kernels/cpu/blocked/panel.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "kernels/cpu/dispatch.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/blocked/panel.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/blocked/codes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE::blocked {
namespace {

using dense::accumulateInPlace;

/// The vectors of sums that leave room in 16 registers for a panel's weights and an input.
constexpr int kSumVectors = kVectors <= 2 ? 12 : 8;
constexpr int kMostRows = std::min(kSumVectors / kVectors, kMaxPanelRows);

/// A low tile takes several panels at once, since a multiply-add must wait for the one before it.
constexpr int panelsAtOnce(int rows) {
  return static_cast<int>(
      std::bit_floor<unsigned>(std::min(kSumVectors / kVectors / rows, kMaxStreams)));
}

HWY_INLINE Vector loadHalves(const std::byte* row, int64_t vector) {
  const hn::Rebind<hwy::float16_t, Floats> halves;
  const auto* first = reinterpret_cast<const hwy::float16_t*>(row) + vector * kLanes;
  return hn::PromoteTo(kFloats, hn::LoadU(halves, first));
}

template <int kRows>
HWY_INLINE void multiplyHalvesFrom(PanelTile& tile, int64_t stream) {
  constexpr int kPanels = panelsAtOnce(kRows);
  constexpr int64_t kRowBytes = kPanelColumns * sizeof(hwy::float16_t);
  Vector dots[kPanels][kRows][kVectors];
  const auto forEachDot = [&](const auto& step) HWY_ATTR {
    repeat<kPanels * kRows * kVectors>([&](int index) HWY_ATTR {
      const int panel = index / (kRows * kVectors);
      const int row = index / kVectors % kRows;
      step(dots[panel][row][index % kVectors], stream + panel, row, index % kVectors * kLanes);
    });
  };
  forEachDot([&](Vector& dot, int64_t panel, int, int column)
                 HWY_ATTR { dot = hn::Load(kFloats, tile.bias[panel] + column); });
  const int64_t depth = tile.layout->depth;
  const int64_t prefetchStep = tile.prefetchStep;
  int64_t prefetched = 0;
  for (int64_t k = 0; k < depth;) {
    for (const int64_t end = std::min(k + tile.depthStep, depth); k < end; ++k) {
      repeat<kPanels>([&](int panel) HWY_ATTR {
        prefetch(tile.upcoming[stream + panel] + prefetched);
        Vector weights[kVectors];
        repeat<kVectors>([&](int vector) HWY_ATTR {
          weights[vector] = loadHalves(tile.panels[stream + panel] + k * kRowBytes, vector);
        });
        repeat<kRows>([&](int row) HWY_ATTR {
          const Vector factor = hn::Set(kFloats, tile.a[row * tile.aStride + k]);
          repeat<kVectors>([&](int vector) HWY_ATTR {
            accumulateInPlace(dots[panel][row][vector], factor, weights[vector]);
          });
        });
      });
      prefetched += prefetchStep;
    }
    forEachDot([&](Vector& dot, int64_t panel, int row, int column) HWY_ATTR {
      float* sum = tile.sums[panel][row] + column;
      hn::Store(hn::Add(dot, hn::Load(kFloats, sum)), kFloats, sum);
      dot = hn::Zero(kFloats);
    });
  }
  repeat<kPanels>([&](int panel) { tile.upcoming[stream + panel] += prefetched; });
}

template <int kRows>
HWY_FLATTEN void multiplyHalves(PanelTile& tile) {
  for (int64_t stream = 0; stream < tile.streams; stream += panelsAtOnce(kRows)) {
    multiplyHalvesFrom<kRows>(tile, stream);
  }
}

/// dot += factor * (the codes at bit kShift of the words, left where they are)
template <int kBits, int kShift>
HWY_INLINE void addCodes(Vector& dot, WordVector words, Vector factor) {
  const WordVector codes = hn::And(words, hn::Set(kWords, ((1 << kBits) - 1) << kShift));
  accumulateInPlace(dot, factor, hn::ConvertTo(kFloats, codes));
}

/// One row, times the panels from `stream` on.
template <int kBits>
HWY_INLINE void multiplyCodesFrom(PanelTile& tile, int64_t stream) {
  constexpr int kPanels = panelsAtOnce(1);
  const auto forEachDot = [](const auto& step) HWY_ATTR {
    repeat<kPanels * kVectors>([&](int dot) HWY_ATTR { step(dot / kVectors, dot % kVectors); });
  };
  const BlockedLayout layout = *tile.layout;
  const Headers headers(layout);
  const std::byte* const* panels = &tile.panels[stream];
  const float* a = tile.a;
  int64_t line = 0;
  for (const float* end = a + layout.depth; a < end;) {
    const int64_t block = line;
    line += headers.bytes();
    Vector dots[kPanels][kVectors];
    forEachDot([&](int panel, int vector) HWY_ATTR { dots[panel][vector] = hn::Zero(kFloats); });
    float sum = 0;
    for (const float* blockEnd = a + layout.blockDepth; a < blockEnd; line += kCodeLineBytes) {
      RLX_UNROLLED
      for (int shift = 0; shift < kHalfWordBits; shift += kBits, a += 2) {
        // The upper code of a pair is converted where it lies, which saves a shift.
        const Vector lowFactor = hn::Set(kFloats, a[0]);
        const Vector highFactor = hn::Set(kFloats, a[1] / (1 << kHalfWordBits));
        sum += a[0] + a[1];
        forEachDot([&](int panel, int vector) HWY_ATTR {
          const WordVector pair =
              hn::ShiftRightSame(loadWords(panels[panel] + line, vector), shift);
          addCodes<kBits, 0>(dots[panel][vector], pair, lowFactor);
          addCodes<kBits, kHalfWordBits>(dots[panel][vector], pair, highFactor);
        });
      }
    }
    forEachDot([&](int panel, int vector) HWY_ATTR {
      const std::byte* header = panels[panel] + block;
      const Vector dot =
          hn::NegMulAdd(headers.zeros(header, vector), hn::Set(kFloats, sum), dots[panel][vector]);
      float* total = tile.sums[stream + panel][0] + vector * kLanes;
      hn::Store(hn::MulAdd(dot, headers.scales(header, vector), hn::Load(kFloats, total)), kFloats,
                total);
    });
  }
}

template <int kBits>
HWY_FLATTEN void multiplyCodes(PanelTile& tile) {
  for (int64_t stream = 0; stream < tile.streams; stream += panelsAtOnce(1)) {
    multiplyCodesFrom<kBits>(tile, stream);
  }
}

template <int... kIndices>
constexpr TileKernels halfTiles(std::integer_sequence<int, kIndices...> /*rows*/) {
  // Without an instruction for it, converting a weight takes longer than multiplying it.
  return {kMostRows, kVectors <= 2 ? 3 : 1, {multiplyHalves<kIndices + 1>...}};
}

const TileKernels* tilesFor(BlockFormat format) {
  static constexpr TileKernels kHalves = halfTiles(std::make_integer_sequence<int, kMostRows>());
  static constexpr TileKernels kBytes{1, 2, {multiplyCodes<8>}};
  static constexpr TileKernels kNibbles{1, 2, {multiplyCodes<4>}};
  switch (format) {
    case BlockFormat::Float16: return &kHalves;
    case BlockFormat::Int8: return &kBytes;
    case BlockFormat::Int4: return &kNibbles;
    default: return nullptr;
  }
}

template <int kBits>
HWY_FLATTEN void expandCodes(const BlockedLayout& layout, const std::byte* panel, IndexRange rows,
                             float* target) {
  constexpr int kPairsAtOnce = kGroupPairs<kBits>;
  const Headers headers(layout);
  const int64_t blockBytes = layout.blockBytes();
  const std::byte* block = panel + rows.begin / layout.blockDepth * blockBytes;
  for (int64_t first = rows.begin; first < rows.end; first += layout.blockDepth) {
    for (int64_t vector = 0; vector < kVectors; advance(vector, 1)) {
      const Vector scales = headers.scales(block, vector);
      const Vector zeros = headers.zeros(block, vector);
      const auto store = [&](WordVector codes, int64_t row) HWY_ATTR {
        hn::Store(hn::Mul(hn::Sub(hn::ConvertTo(kFloats, codes), zeros), scales), kFloats,
                  target + row * kPanelColumns + vector * kLanes);
      };
      const std::byte* lines = block + headers.bytes();
      for (int64_t k = 0; k < layout.blockDepth; lines += bytesOfPairs<kBits>(kPairsAtOnce)) {
        repeat<kPairsAtOnce>([&](int pair) HWY_ATTR {
          const WordVector both = hn::BitCast(kWords, codesOfPair<kBits>(lines, pair, vector));
          store(hn::And(both, hn::Set(kWords, UINT16_MAX)), k++);
          store(hn::ShiftRight<kHalfWordBits>(both), k++);
        });
      }
    }
    block += blockBytes;
    target += layout.blockDepth * kPanelColumns;
  }
}

void expandHalves(const BlockedLayout& layout, const std::byte* panel, IndexRange rows,
                  float* target) {
  const std::byte* first = panel + layout.bytesOfRows(rows.begin);
  for (int64_t vector = 0; vector < rows.size() * kVectors; ++vector) {
    hn::Store(loadHalves(first, vector), kFloats, target + vector * kLanes);
  }
}

void expand(const BlockedLayout& layout, const std::byte* panel, IndexRange rows, float* target) {
  static constexpr std::array kByFormat = {expandHalves, expandCodes<8>, expandCodes<4>,
                                           expandCodes<5>, expandCodes<6>};
  kByFormat[static_cast<size_t>(layout.format) - 1](layout, panel, rows, target);
}

/// The columns from `column` on, one vector of them.
template <bool kPartial>
HWY_INLINE void storeVector(float* sums, const ResultPart& part, int64_t column) {
  const Epilogue epilogue = part.epilogue;
  const int64_t count = part.columns - column;
  const Vector lowest = hn::Set(kFloats, epilogue.lowest);
  const Vector highest = hn::Set(kFloats, epilogue.highest);
  // Unlike 0, adding -0 changes no number.
  Vector bias = hn::Set(kFloats, -0.0F);
  if (epilogue.bias != nullptr) bias = dense::load<kPartial>(epilogue.bias + column, count);
  const int64_t rows = part.rows;
  const int64_t yStride = part.yStride;
  float* y = part.y + column;
  for (int64_t row = 0; row < rows; ++row) {
    float* sum = sums + row * kPanelColumns + column;
    Vector value = hn::Add(hn::Load(kFloats, sum), bias);
    hn::Store(hn::Zero(kFloats), kFloats, sum);
    if (epilogue.residual != nullptr) {
      const float* residual = epilogue.residual + row * epilogue.residualStride + column;
      value = hn::Add(value, dense::load<kPartial>(residual, count));
    }
    dense::store<kPartial>(dense::clamp(value, lowest, highest), y + row * yStride, count);
  }
}

void store(float* sums, const ResultPart& part) {
  int64_t column = 0;
  for (; column + kLanes <= part.columns; advance(column, kLanes)) {
    storeVector<false>(sums, part, column);
  }
  if (column < part.columns) storeVector<true>(sums, part, column);
}

}  // namespace

extern const PanelKernels kPanelKernels;
const PanelKernels kPanelKernels{expand, store, tilesFor};

}  // namespace rlx::cpu::HWY_NAMESPACE::blocked
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rlx::cpu {

const PanelKernels& panelKernels(Isa isa) {
  return *RLX_FOR_ISA(isa, blocked::kPanelKernels);
}

}  // namespace rlx::cpu
#endif
