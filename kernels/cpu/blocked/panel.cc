#include "kernels/cpu/blocked/panel.h"

#include <algorithm>
#include <limits>

#include "kernels/cpu/dispatch.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/blocked/panel.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/dense/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE::dense {
namespace {

using Words = hn::RebindToSigned<Floats>;
using WordVector = hn::Vec<Words>;
constexpr Words kWords;
constexpr hn::Repartition<int16_t, Floats> kPairs;
using PairVector = hn::Vec<decltype(kPairs)>;
constexpr int kHalfWordBits = 16;
constexpr int kVectors = kPanelColumns / kLanes;
// A tile's sums take at most 8 of 16 registers. It is either several rows of one panel, which share
// the unpacking of the codes, or one row of several panels that lie far apart: memory delivers
// a third more to several long streams than to one.
constexpr int kTileSize = kVectors <= 2 ? 4 : 2;
// Unpacking takes so many instructions for each line that the processor has few loads in flight.
constexpr size_t kPrefetchBytes = 2048;

template <int kCount, typename Step>
HWY_INLINE void repeat(const Step& step) {
  RLX_UNROLLED
  for (int index = 0; index < kCount; ++index) step(index);
}

HWY_INLINE Vector loadHalves(const std::byte* row, int64_t vector) {
  const hn::Rebind<hwy::float16_t, Floats> halves;
  const auto* first = reinterpret_cast<const hwy::float16_t*>(row) + vector * kLanes;
  return hn::PromoteTo(kFloats, hn::LoadU(halves, first));
}

HWY_INLINE WordVector loadWords(const std::byte* line, int64_t vector) {
  return hn::LoadU(kWords, reinterpret_cast<const int32_t*>(line) + vector * kLanes);
}

template <int kBits>
HWY_INLINE Vector codesOfRow(WordVector words, int row) {
  const WordVector shifted = hn::ShiftRightSame(words, codeShift(kBits, row));
  return hn::ConvertTo(kFloats, hn::And(shifted, hn::Set(kWords, (1 << kBits) - 1)));
}

template <int kBits>
HWY_INLINE PairVector codesOfPair(WordVector words, int pair) {
  const hn::RebindToUnsigned<decltype(kPairs)> halves;
  auto codes = hn::ShiftRightSame(hn::BitCast(halves, words), pair * kBits);
  if ((pair + 1) * kBits < kHalfWordBits) codes = hn::And(codes, hn::Set(halves, (1 << kBits) - 1));
  return hn::BitCast(kPairs, codes);
}

/// Reads the scales and zeros at the start of each block.
class Headers {
 public:
  HWY_INLINE explicit Headers(const BlockedLayout& layout)
      : isWide_(layout.wideHeaders),
        zerosOffset_(layout.hasZeros ? layout.scalesBytes() : 0),
        bytes_(layout.headerBytes()),
        middle_(static_cast<float>(layout.middleCode())) {}

  int64_t bytes() const { return bytes_; }

  HWY_INLINE Vector scales(const std::byte* block, int64_t vector) const {
    if (isWide_) return hn::LoadU(kFloats, reinterpret_cast<const float*>(block) + vector * kLanes);
    const hn::Rebind<hwy::bfloat16_t, Floats> narrow;
    const auto* first = reinterpret_cast<const hwy::bfloat16_t*>(block) + vector * kLanes;
    return hn::PromoteTo(kFloats, hn::LoadU(narrow, first));
  }

  HWY_INLINE Vector zeros(const std::byte* block, int64_t vector) const {
    return zerosOffset_ != 0 ? scales(block + zerosOffset_, vector) : hn::Set(kFloats, middle_);
  }

 private:
  bool isWide_;
  int64_t zerosOffset_;
  int64_t bytes_;
  float middle_;
};

HWY_NOINLINE void storeRow(const PanelProduct& product, int64_t row, int64_t panel,
                           const float* sums) {
  const int64_t first = panel * kPanelColumns;
  const int64_t columns = std::min(kPanelColumns, product.columns - first);
  const Epilogue epilogue = product.epilogue.from(row, first);
  float* y = product.y + row * product.yStride + first;
  for (int64_t column = 0; column < columns; column += kLanes) {
    const int64_t count = columns - column;
    const auto read = [&](const float* source) HWY_ATTR {
      return count >= kLanes ? load<false>(source + column, count)
                             : load<true>(source + column, count);
    };
    Vector value = hn::Load(kFloats, sums + column);
    if (epilogue.bias != nullptr) value = hn::Add(value, read(epilogue.bias));
    if (epilogue.residual != nullptr) value = hn::Add(value, read(epilogue.residual));
    value = clamp(value, hn::Set(kFloats, epilogue.lowest), hn::Set(kFloats, epilogue.highest));
    count >= kLanes ? store<false>(value, y + column, count)
                    : store<true>(value, y + column, count);
  }
}

/// The rows and panels of one tile, one of which counts is 1.
struct Tile {
  int64_t row = 0;
  const std::byte* panels[kTileSize] = {};
  HWY_ALIGN float sums[kTileSize][kPanelColumns] = {};

  /// sums[index] += dot * scale
  HWY_INLINE void add(int index, int64_t vector, Vector dot, Vector scale) {
    float* sum = sums[index] + vector * kLanes;
    hn::Store(hn::MulAdd(dot, scale, hn::Load(kFloats, sum)), kFloats, sum);
  }
};

using TileKernel = void (*)(const PanelProduct& product, Tile& tile);

/// Calls `step(index, vector)` for each vector of a tile's sums.
template <typename Step>
HWY_INLINE void forEachSum(const Step& step) {
  repeat<kTileSize * kVectors>([&](int sum) HWY_ATTR { step(sum / kVectors, sum % kVectors); });
}

void multiplyHalves(const PanelProduct& product, Tile& tile) {
  constexpr int64_t kRowBytes = kPanelColumns * sizeof(hwy::float16_t);
  const float* a = product.a + tile.row * product.aStride;
  Vector dots[kTileSize][kVectors];
  forEachSum([&](int panel, int vector) HWY_ATTR { dots[panel][vector] = hn::Zero(kFloats); });
  for (int64_t k = 0; k < product.layout->depth; ++k) {
    const Vector factor = hn::Set(kFloats, a[k]);
    forEachSum([&](int panel, int vector) HWY_ATTR {
      if (vector == 0) prefetchAhead(tile.panels[panel] + k * kRowBytes, kPrefetchBytes);
      const Vector weights = loadHalves(tile.panels[panel] + k * kRowBytes, vector);
      dots[panel][vector] = hn::MulAdd(factor, weights, dots[panel][vector]);
    });
  }
  forEachSum([&](int panel, int vector)
                 HWY_ATTR { tile.add(panel, vector, dots[panel][vector], hn::Set(kFloats, 1)); });
}

/// dot += factor * (the codes at bit kShift of the words, left where they are)
template <int kBits, int kShift>
HWY_INLINE void addCodes(Vector& dot, WordVector words, Vector factor) {
  const WordVector codes = hn::And(words, hn::Set(kWords, ((1 << kBits) - 1) << kShift));
  accumulateInPlace(dot, factor, hn::ConvertTo(kFloats, codes));
}

template <int kBits>
void multiplyCodes(const PanelProduct& product, Tile& tile) {
  const BlockedLayout layout = *product.layout;
  const Headers headers(layout);
  const float* a = product.a + tile.row * product.aStride;
  int64_t line = 0;
  for (const float* end = a + layout.depth; a < end;) {
    const int64_t block = line;
    line += headers.bytes();
    Vector dots[kTileSize][kVectors];
    forEachSum([&](int panel, int vector) HWY_ATTR { dots[panel][vector] = hn::Zero(kFloats); });
    float sum = 0;
    for (const float* blockEnd = a + layout.blockDepth; a < blockEnd; line += kCodeLineBytes) {
      RLX_UNROLLED
      for (int shift = 0; shift < kHalfWordBits; shift += kBits, a += 2) {
        // The upper code of a pair is converted where it lies, which saves a shift.
        const Vector lowFactor = hn::Set(kFloats, a[0]);
        const Vector highFactor = hn::Set(kFloats, a[1] / (1 << kHalfWordBits));
        sum += a[0] + a[1];
        forEachSum([&](int panel, int vector) HWY_ATTR {
          const WordVector pair =
              hn::ShiftRightSame(loadWords(tile.panels[panel] + line, vector), shift);
          addCodes<kBits, 0>(dots[panel][vector], pair, lowFactor);
          addCodes<kBits, kHalfWordBits>(dots[panel][vector], pair, highFactor);
        });
      }
    }
    forEachSum([&](int panel, int vector) HWY_ATTR {
      const std::byte* header = tile.panels[panel] + block;
      const Vector dot =
          hn::NegMulAdd(headers.zeros(header, vector), hn::Set(kFloats, sum), dots[panel][vector]);
      tile.add(panel, vector, dot, headers.scales(header, vector));
    });
  }
}

template <int kBits>
void expandCodes(const BlockedLayout& layout, const std::byte* panel, IndexRange rows,
                 float* target) {
  constexpr int kLineRows = 32 / kBits;
  const Headers headers(layout);
  const std::byte* block = panel + rows.begin / layout.blockDepth * layout.blockBytes();
  for (int64_t first = rows.begin; first < rows.end; first += layout.blockDepth) {
    for (int64_t vector = 0; vector < kVectors; ++vector) {
      const Vector scales = headers.scales(block, vector);
      const Vector zeros = headers.zeros(block, vector);
      const std::byte* line = block + headers.bytes();
      for (int64_t k = 0; k < layout.blockDepth; k += kLineRows, line += kCodeLineBytes) {
        const WordVector words = loadWords(line, vector);
        repeat<kLineRows>([&](int row) HWY_ATTR {
          hn::Store(hn::Mul(hn::Sub(codesOfRow<kBits>(words, row), zeros), scales), kFloats,
                    target + (k + row) * kPanelColumns + vector * kLanes);
        });
      }
    }
    block += layout.blockBytes();
    target += layout.blockDepth * kPanelColumns;
  }
}

/// As accumulateInPlace, for the products of pairs of 16-bit numbers.
HWY_INLINE void addPairs(WordVector& sum, PairVector left, PairVector right) {
#if RLX_DENSE_X86 && HWY_TARGET <= HWY_AVX2
  WordVector products;
  asm volatile("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
               : "+v"(sum.raw), "=&v"(products.raw)
               : "v"(left.raw), "v"(right.raw));
#else
  sum = hn::Add(sum, hn::WidenMulPairwiseAdd(kWords, left, right));
#endif
}

/// Adds one line of codes, times the rounded inputs of kRows rows, to their integer sums.
template <int kBits, int kRows>
HWY_INLINE void addLine(const std::byte* line, const int16_t* inputs, int64_t rowStride,
                        WordVector (*dots)[kVectors]) {
  prefetchAhead(line, kPrefetchBytes);
  repeat<kHalfWordBits / kBits>([&](int pair) HWY_ATTR {
    PairVector codes[kVectors];
    repeat<kVectors>([&](int vector) HWY_ATTR {
      codes[vector] = codesOfPair<kBits>(loadWords(line, vector), pair);
    });
    repeat<kRows>([&](int row) HWY_ATTR {
      int32_t two = 0;
      hwy::CopyBytes<sizeof two>(inputs + row * rowStride + int64_t{2} * pair, &two);
      const auto factors = hn::BitCast(kPairs, hn::Set(kWords, two));
      repeat<kVectors>([&](int vector)
                           HWY_ATTR { addPairs(dots[row][vector], codes[vector], factors); });
    });
  });
}

template <int kBits, int kRows>
void multiplyRoundedTile(const PanelProduct& product, Tile& tile) {
  constexpr int64_t kLineRows = 32 / kBits;
  constexpr int kPanels = kTileSize / kRows;
  const BlockedLayout layout = *product.layout;
  const Headers headers(layout);
  const int64_t blockCount = layout.blocks();
  const int64_t rowStride = blockCount * layout.blockDepth;
  const int16_t* inputs = product.rounded + tile.row * rowStride;
  const RoundedBlock* rounding = product.blocks + tile.row * blockCount;
  int64_t line = 0;
  for (const RoundedBlock* end = rounding + blockCount; rounding < end; ++rounding) {
    const int64_t block = line;
    line += headers.bytes();
    repeat<kPanels>([&](int panel)
                        HWY_ATTR { prefetchAhead(tile.panels[panel] + block, kPrefetchBytes); });
    WordVector dots[kTileSize][kVectors];
    forEachSum([&](int index, int vector) HWY_ATTR { dots[index][vector] = hn::Zero(kWords); });
    for (const int16_t* blockEnd = inputs + layout.blockDepth; inputs < blockEnd;) {
      repeat<kPanels>([&](int panel) HWY_ATTR {
        addLine<kBits, kRows>(tile.panels[panel] + line, inputs, rowStride, dots + panel);
      });
      line += kCodeLineBytes;
      inputs += kLineRows;
    }
    repeat<kPanels * kVectors>([&](int part) HWY_ATTR {
      const int panel = part / kVectors;
      const int vector = part % kVectors;
      const Vector scales = headers.scales(tile.panels[panel] + block, vector);
      const Vector zeros = headers.zeros(tile.panels[panel] + block, vector);
      repeat<kRows>([&](int row) HWY_ATTR {
        const RoundedBlock& input = rounding[row * blockCount];
        const Vector dot = hn::NegMulAdd(zeros, hn::Set(kFloats, input.sum),
                                         hn::ConvertTo(kFloats, dots[panel + row][vector]));
        tile.add(panel + row, vector, dot, hn::Mul(scales, hn::Set(kFloats, input.scale)));
      });
    });
  }
}

/// The rows from `firstRow` on, one at a time. Where the streams outnumber the panels that are
/// left, they read the last one again.
void multiplyInStreams(const PanelProduct& product, int64_t firstRow, TileKernel multiply) {
  const int64_t panels = divideRoundingUp(product.columns, kPanelColumns);
  const int64_t panelBytes = product.layout->panelBytes();
  const int64_t length = divideRoundingUp(panels, kTileSize);
  for (int64_t first = 0; first < length; ++first) {
    for (int64_t row = firstRow; row < product.rows; ++row) {
      Tile tile{.row = row};
      for (int64_t stream = 0; stream < kTileSize; ++stream) {
        tile.panels[stream] =
            product.panels + std::min(first + stream * length, panels - 1) * panelBytes;
      }
      multiply(product, tile);
      for (int64_t panel = first, stream = 0; panel < panels; panel += length, ++stream) {
        storeRow(product, row, panel, tile.sums[stream]);
      }
    }
  }
}

/// The first `rows` rows, which are whole tiles.
void multiplyInRows(const PanelProduct& product, int64_t rows, TileKernel multiply) {
  const int64_t panelBytes = product.layout->panelBytes();
  for (int64_t panel = 0; panel * kPanelColumns < product.columns; ++panel) {
    for (int64_t first = 0; first < rows; first += kTileSize) {
      Tile tile{.row = first, .panels = {product.panels + panel * panelBytes}};
      multiply(product, tile);
      for (int row = 0; row < kTileSize; ++row)
        storeRow(product, first + row, panel, tile.sums[row]);
    }
  }
}

RoundedBlock roundBlock(const float* values, int64_t count, int16_t* rounded) {
  constexpr float kLargest = std::numeric_limits<int16_t>::max();
  Vector largest = hn::Zero(kFloats);
  Vector poison = hn::Zero(kFloats);  // Stays zero while the values are finite.
  for (int64_t k = 0; k < count; k += kLanes) {
    const Vector value = hn::LoadU(kFloats, values + k);
    largest = hn::Max(largest, hn::Abs(value));
    poison = hn::Add(poison, hn::Sub(value, value));
  }
  const float scale =
      std::max(hn::ReduceMax(kFloats, largest) / kLargest, std::numeric_limits<float>::min());
  const Vector inverse = hn::Set(kFloats, 1 / scale);
  const hn::Rebind<int16_t, Floats> shorts;
  WordVector sum = hn::Zero(kWords);
  for (int64_t k = 0; k < count; k += kLanes) {
    const WordVector number = hn::NearestInt(hn::Mul(hn::LoadU(kFloats, values + k), inverse));
    sum = hn::Add(sum, number);
    hn::StoreU(hn::DemoteTo(shorts, number), shorts, rounded + k);
  }
  return {.scale = scale + hn::ReduceSum(kFloats, poison),
          .sum = static_cast<float>(hn::ReduceSum(kWords, sum))};
}

void expandPanel(const BlockedLayout& layout, const std::byte* panel, IndexRange rows,
                 float* target) {
  if (layout.hasCodes()) {
    (layout.bits() == 8 ? expandCodes<8> : expandCodes<4>)(layout, panel, rows, target);
    return;
  }
  const std::byte* first = panel + layout.bytesOfRows(rows.begin);
  for (int64_t vector = 0; vector < rows.size() * kVectors; ++vector) {
    hn::Store(loadHalves(first, vector), kFloats, target + vector * kLanes);
  }
}

void multiplyFloats(const PanelProduct& product) {
  const BlockedLayout& layout = *product.layout;
  const TileKernel forCodes = layout.bits() == 8 ? multiplyCodes<8> : multiplyCodes<4>;
  multiplyInStreams(product, 0, layout.hasCodes() ? forCodes : multiplyHalves);
}

void roundRow(const BlockedLayout& layout, const float* row, int16_t* rounded,
              RoundedBlock* blocks) {
  float padded[kMaxCodeBlockDepth];
  for (int64_t first = 0; first < layout.depth; first += layout.blockDepth) {
    const float* values = row + first;
    if (first + layout.blockDepth > layout.depth) {
      std::fill(std::copy(values, row + layout.depth, padded), padded + layout.blockDepth, 0.0F);
      values = padded;
    }
    *blocks++ = roundBlock(values, layout.blockDepth, rounded + first);
  }
}

void multiplyRounded(const PanelProduct& product) {
  const bool isBytes = product.layout->bits() == 8;
  const int64_t tiledRows = product.rows / kTileSize * kTileSize;
  multiplyInRows(product, tiledRows,
                 isBytes ? multiplyRoundedTile<8, kTileSize> : multiplyRoundedTile<4, kTileSize>);
  multiplyInStreams(product, tiledRows,
                    isBytes ? multiplyRoundedTile<8, 1> : multiplyRoundedTile<4, 1>);
}

}  // namespace

extern const PanelKernels kPanelKernels;
const PanelKernels kPanelKernels{expandPanel, multiplyFloats, roundRow, multiplyRounded};

}  // namespace rlx::cpu::HWY_NAMESPACE::dense
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rlx::cpu {

const PanelKernels& panelKernels(Isa isa) {
  return *RLX_FOR_ISA(isa, dense::kPanelKernels);
}

}  // namespace rlx::cpu
#endif
