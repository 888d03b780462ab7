#include "kernels/cpu/blocked/rounded.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "kernels/cpu/dispatch.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/blocked/rounded.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/blocked/codes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE::blocked {
namespace {

constexpr int kWidenedBits = kHalfWordBits;
constexpr int kRunPairs = kRunDepth / 2;
// SSE2 has 16 registers for a panel's four vectors. NEON has 32, and takes two for each sum.
constexpr int kMostRows = kVectors <= 2 ? kMaxPanelRows : (RLX_DENSE_X86 ? 2 : 3);

/// The pairs of rows in one trip of a kernel's loop, and the most stored lines that they come from.
template <int kBits>
constexpr int kPairsAtOnce = std::max(kGroupPairs<kBits>, kRunPairs);
template <int kBits>
constexpr int kPrefetches = bytesOfPairs<std::min(kBits, 8)>(kPairsAtOnce<kBits>) / kCodeLineBytes;

struct Prefetcher {
  HWY_INLINE void step() {
    prefetch(address);
    advance(address, stepBytes);
  }

  uintptr_t address;
  int64_t stepBytes;
};

/// A pair of rows of a panel.
using Codes = PairVector[kVectors];

#if RLX_DENSE_X86

/// One row's sums with a panel. They are kept in their own registers, as by accumulateInPlace.
class RowDots {
 public:
  HWY_INLINE void start(int32_t value) {
    repeat<kVectors>([&](int vector) HWY_ATTR { sums_[vector] = hn::Set(kWords, value); });
  }
  HWY_INLINE void start(const Codes& codes, PairVector inputs) {
    repeat<kVectors>([&](int vector) HWY_ATTR {
      sums_[vector] = hn::WidenMulPairwiseAdd(kWords, codes[vector], inputs);
      asm volatile("" : "+v"(sums_[vector].raw));
    });
  }

  /// VNNI's instruction takes five times as long as an addition to pass its sum on, so it doesn't
  /// pay for a row that is alone.
  template <bool kIsAlone>
  HWY_INLINE void add(const Codes& codes, PairVector inputs) {
    if constexpr (HWY_TARGET == HWY_AVX3 && !kIsAlone) {
      asm volatile("vpdpwssd %2, %1, %0" : "+v"(sums_[0].raw) : "v"(codes[0].raw), "v"(inputs.raw));
    } else if constexpr (HWY_TARGET == HWY_AVX2) {
      // Zen spreads this order over its pipes a twelfth better than products and sums in turn.
      WordVector products;
      asm volatile(
          "vpmaddwd %4, %3, %2\n\tvpmaddwd %5, %3, %3\n\tvpaddd %2, %0, %0\n\tvpaddd %3, %1, %1"
          : "+x"(sums_[0].raw), "+x"(sums_[kVectors - 1].raw), "=&x"(products.raw),
            "+&x"(inputs.raw)
          : "x"(codes[0].raw), "x"(codes[kVectors - 1].raw));
    } else {
      repeat<kVectors>([&](int vector) HWY_ATTR {
        WordVector& sum = sums_[vector];
        sum = hn::Add(sum, hn::WidenMulPairwiseAdd(kWords, codes[vector], inputs));
        asm volatile("" : "+v"(sum.raw));
      });
    }
  }

  HWY_INLINE WordVector total(int vector) const { return sums_[vector]; }

 private:
  WordVector sums_[kVectors];
};

#else

/// One row's sums with a panel. NEON accumulates each product in a lane of its own.
class RowDots {
 public:
  HWY_INLINE void start(int32_t value) {
    repeat<kVectors>([&](int vector) { first_[vector] = second_[vector] = hn::Zero(kWords); });
    offset_ = value;
  }
  HWY_INLINE void start(const Codes& codes, PairVector inputs) {
    start(0);
    add<false>(codes, inputs);
  }

  template <bool kIsAlone>
  HWY_INLINE void add(const Codes& codes, PairVector inputs) {
    repeat<kVectors>([&](int vector) {
      first_[vector] = hn::ReorderWidenMulAccumulate(kWords, codes[vector], inputs, first_[vector],
                                                     second_[vector]);
    });
  }

  HWY_INLINE WordVector total(int vector) const {
    return hn::Add(hn::RearrangeToOddPlusEven(first_[vector], second_[vector]),
                   hn::Set(kWords, offset_));
  }

 private:
  WordVector first_[kVectors];
  WordVector second_[kVectors];
  int32_t offset_;
};

#endif

/// The integer sums of kRows rows with one block of a panel.
template <int kBits, int kRows>
class BlockDots {
 public:
  HWY_INLINE BlockDots(const std::byte* lines, const int16_t* inputs, const RoundedBlock* blocks,
                       int64_t depth, Prefetcher& prefetcher) {
    const auto add = [](RowDots& dots, const Codes& codes, PairVector factors)
                         HWY_ATTR { dots.add<kRows == 1>(codes, factors); };
    // Widened codes need no offset, so their first products need no addition.
    constexpr int kPeeled = kBits == kWidenedBits ? 1 : 0;
    if constexpr (kPeeled != 0) {
      takePair(lines, inputs, 0,
               [](RowDots& dots, const Codes& codes, PairVector factors)
                   HWY_ATTR { dots.start(codes, factors); });
    } else {
      repeat<kRows>([&](int row) HWY_ATTR { dots_[row].start(blocks[row].offset); });
    }
    for (const int16_t* end = inputs + depth * kRows;;) {
      repeat<kPrefetches<kBits>>([&](int) { prefetcher.step(); });
      repeat<kPairsAtOnce<kBits> - kPeeled>([&](int pair) HWY_ATTR {
        // A tall tile has no register to keep a line's words in, from one pair to the next.
        if constexpr (kRows > 1) dense::advance(lines, 0);
        takePair(lines, inputs, pair + kPeeled, add);
      });
      advance(lines, bytesOfPairs<kBits>(kPairsAtOnce<kBits>));
      advance(inputs, int64_t{2} * kPairsAtOnce<kBits> * kRows);
      if (inputs == end) break;
      if constexpr (kPeeled != 0) takePair(lines, inputs, 0, add);
    }
  }

  /// sums += (dots - zeros * the inputs' sum) * both scales
  HWY_INLINE void addTo(float (*sums)[kPanelColumns], const Headers& headers,
                        const std::byte* header, const RoundedBlock* blocks) const {
    Vector values[kRows][kVectors];
    forEach([&](int row, int vector) HWY_ATTR {
      values[row][vector] = hn::ConvertTo(kFloats, dots_[row].total(vector));
    });
    Vector factors[kVectors];
    if (headers.hasZeros()) {
      repeat<kVectors>([&](int vector)
                           HWY_ATTR { factors[vector] = headers.zeros(header, vector); });
      forEach([&](int row, int vector) HWY_ATTR {
        Vector& value = values[row][vector];
        value = hn::NegMulAdd(factors[vector], hn::Set(kFloats, blocks[row].sum), value);
      });
    }
    repeat<kVectors>([&](int vector)
                         HWY_ATTR { factors[vector] = headers.scales(header, vector); });
    repeat<kRows>([&](int row) HWY_ATTR {
      const Vector scale = hn::Set(kFloats, blocks[row].scale);
      repeat<kVectors>([&](int vector) HWY_ATTR {
        float* sum = sums[row] + vector * kLanes;
        const Vector both = hn::Mul(factors[vector], scale);
        hn::Store(hn::MulAdd(values[row][vector], both, hn::Load(kFloats, sum)), kFloats, sum);
      });
    });
  }

 private:
  template <typename Step>
  static HWY_INLINE void forEach(const Step& step) {
    repeat<kRows * kVectors>([&](int dot) HWY_ATTR { step(dot / kVectors, dot % kVectors); });
  }

  template <typename Step>
  HWY_INLINE void takePair(const std::byte* lines, const int16_t* inputs, int pair,
                           const Step& step) {
    Codes codes;
    repeat<kVectors>([&](int vector)
                         HWY_ATTR { codes[vector] = codesOfPair<kBits>(lines, pair, vector); });
    repeat<kRows>([&](int row) HWY_ATTR {
      const int64_t run = int64_t{pair} / kRunPairs * kRows + row;
      int32_t two = 0;
      hwy::CopyBytes<sizeof two>(inputs + run * kRunDepth + int64_t{pair} % kRunPairs * 2, &two);
      step(dots_[row], codes, hn::BitCast(kPairs, hn::Set(kWords, two)));
    });
  }

  RowDots dots_[kRows];
};

template <int kBits, int kRows>
HWY_FLATTEN void multiply(PanelTile& tile) {
  BlockedLayout layout = *tile.layout;
  if (kBits == kWidenedBits) layout.wideHeaders = true;
  const Headers headers(layout);
  const int64_t blockBytes = headers.bytes() + bytesOfPairs<kBits>(layout.blockDepth / 2);
  const int64_t streams = kBits == kWidenedBits ? 1 : tile.streams;
  const int64_t prefetches = 1 + layout.blockDepth / 2 / kPairsAtOnce<kBits> * kPrefetches<kBits>;
  const int64_t prefetchStep = divideRoundingUp(tile.prefetchStep, prefetches);
  const int16_t* inputs = tile.rounded;
  const RoundedBlock* blocks = tile.blocks;
  int64_t offset = 0;
  for (int64_t left = layout.depth; left > 0; left -= layout.blockDepth) {
    for (int64_t stream = 0; stream < streams; ++stream) {
      Prefetcher prefetcher{tile.upcoming[stream], prefetchStep};
      prefetcher.step();
      const std::byte* header = tile.panels[stream] + offset;
      BlockDots<kBits, kRows>(header + headers.bytes(), inputs, blocks, layout.blockDepth,
                              prefetcher)
          .addTo(tile.sums[stream], headers, header, blocks);
      tile.upcoming[stream] = prefetcher.address;
    }
    offset += blockBytes;
    inputs += layout.blockDepth * kRows;
    blocks += kRows;
  }
}

template <int kBits, int... kIndices>
constexpr TileKernels tilesOf(int64_t mostTiles, std::integer_sequence<int, kIndices...> /*rows*/) {
  return {sizeof...(kIndices), mostTiles, {multiply<kBits, kIndices + 1>...}};
}

constexpr auto kAllRows = std::make_integer_sequence<int, kMostRows>();
constexpr auto kOneRow = std::make_integer_sequence<int, 1>();

const TileKernels* tilesFor(BlockFormat format) {
  // Unpacking bytes adds a twelfth to the work of a tile, and widening them about a third of one.
  static constexpr std::array kByFormat = {tilesOf<8>(4, kAllRows), tilesOf<4>(1, kOneRow),
                                           tilesOf<5>(1, kOneRow), tilesOf<6>(1, kOneRow)};
  return &kByFormat[static_cast<size_t>(format) - static_cast<size_t>(BlockFormat::Int8)];
}

template <int kBits>
HWY_FLATTEN void widenCodes(const BlockedLayout& layout, const std::byte* panel,
                            std::byte* target) {
  const Headers headers(layout);
  const int64_t blockDepth = layout.blockDepth;
  const int64_t headerBytes = widenedHeaderBytes(layout);
  const PairVector middle = hn::Set(kPairs, layout.hasZeros ? 0 : layout.middleCode());
  for (int64_t left = layout.depth; left > 0; left -= blockDepth) {
    for (int64_t vector = 0; vector < kVectors; advance(vector, 1)) {
      auto* header = reinterpret_cast<float*>(target) + vector * kLanes;
      hn::Store(headers.scales(panel, vector), kFloats, header);
      if (headers.hasZeros())
        hn::Store(headers.zeros(panel, vector), kFloats, header + kPanelColumns);
      const std::byte* lines = panel + headers.bytes();
      auto* words = reinterpret_cast<int32_t*>(target + headerBytes) + vector * kLanes;
      for (int64_t k = 0; k < blockDepth; k += int64_t{2} * kPairsAtOnce<kBits>) {
        repeat<kPairsAtOnce<kBits>>([&](int pair) HWY_ATTR {
          const PairVector codes = hn::Sub(codesOfPair<kBits>(lines, pair, vector), middle);
          hn::Store(hn::BitCast(kWords, codes), kWords, words + pair * kPanelColumns);
        });
        lines += bytesOfPairs<kBits>(kPairsAtOnce<kBits>);
        words += kPairsAtOnce<kBits> * kPanelColumns;
      }
    }
    panel += headers.bytes() + bytesOfPairs<kBits>(blockDepth / 2);
    target += headerBytes + bytesOfPairs<kWidenedBits>(blockDepth / 2);
  }
}

void widen(const BlockedLayout& layout, const std::byte* panel, std::byte* target) {
  static constexpr std::array kByFormat = {widenCodes<8>, widenCodes<4>, widenCodes<5>,
                                           widenCodes<6>};
  const size_t index = static_cast<size_t>(layout.format) - static_cast<size_t>(BlockFormat::Int8);
  kByFormat[index](layout, panel, target);
}

/// `middle` is the code that the block's offset is for.
HWY_INLINE RoundedBlock roundBlock(const float* values, int64_t count, int64_t tileRows,
                                   uint32_t middle, int16_t* rounded) {
  constexpr float kLargest = std::numeric_limits<int16_t>::max();
  constexpr hn::CappedTag<float, kRunDepth> kRun;
  constexpr hn::RebindToSigned<decltype(kRun)> kInts;
  constexpr hn::Rebind<int16_t, decltype(kRun)> kShorts;
  constexpr int kRunLanes = hn::MaxLanes(kRun);
  // As integers, magnitudes keep their order, and a NaN is above them all.
  auto largestBits = hn::Zero(kInts);
  const auto magnitudes = [&](int64_t k) HWY_ATTR {
    return hn::BitCast(kInts, hn::Abs(hn::LoadU(kRun, values + k)));
  };
  for (int64_t k = 0; k < count; k += 2 * kRunLanes) {
    largestBits = hn::Max(largestBits, hn::Max(magnitudes(k), magnitudes(k + kRunLanes)));
  }
  const auto largest = hwy::BitCastScalar<float>(hn::ReduceMax(kInts, largestBits));
  const bool isFinite = largest <= std::numeric_limits<float>::max();
  const float scale = std::max(largest / kLargest, std::numeric_limits<float>::min());
  const auto inverse = hn::Set(kRun, 1 / scale);
  // Added to a small number, it leaves the nearest integer in the low bits of the sum.
  const auto rounder = hn::Set(kRun, 0x1.8p23F);
  auto sums = hn::Zero(kInts);
  for (int64_t k = 0; k < count; k += kRunDepth, rounded += tileRows * kRunDepth) {
    repeat<kRunDepth / kRunLanes>([&](int64_t part) HWY_ATTR {
      const auto scaled = hn::Mul(hn::LoadU(kRun, values + k + part * kRunLanes), inverse);
      const auto numbers =
          hn::Sub(hn::BitCast(kInts, hn::Add(scaled, rounder)), hn::BitCast(kInts, rounder));
      sums = hn::Add(sums, numbers);
      hn::StoreU(hn::DemoteTo(kShorts, numbers), kShorts, rounded + part * kRunLanes);
    });
  }
  const int32_t sum = hn::ReduceSum(kInts, sums);
  return {.scale = isFinite ? scale : std::numeric_limits<float>::quiet_NaN(),
          .sum = static_cast<float>(sum),
          .offset = static_cast<int32_t>(-middle * static_cast<uint32_t>(sum))};
}

HWY_FLATTEN void roundRow(const BlockedLayout& layout, const float* row, int64_t tileRows,
                          int16_t* rounded, RoundedBlock* blocks) {
  const int64_t depth = layout.depth;
  const int64_t blockDepth = layout.blockDepth;
  const uint32_t middle = layout.hasZeros ? 0 : layout.middleCode();
  float padded[kMaxCodeBlockDepth];
  for (int64_t first = 0; first < depth; first += blockDepth, blocks += tileRows) {
    const float* values = row + first;
    if (first + blockDepth > depth) {
      std::fill(std::copy(values, row + depth, padded), padded + blockDepth, 0.0F);
      values = padded;
    }
    *blocks = roundBlock(values, blockDepth, tileRows, middle, rounded + first * tileRows);
  }
}

}  // namespace

extern const RoundedKernels kRoundedKernels;
const RoundedKernels kRoundedKernels{roundRow, tilesFor, widen, tilesOf<kWidenedBits>(0, kAllRows)};

}  // namespace rlx::cpu::HWY_NAMESPACE::blocked
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rlx::cpu {

const RoundedKernels& roundedKernels(Isa isa) {
#if defined(__x86_64__)
  if (isa == Isa::Avx512 && !__builtin_cpu_supports("avx512vnni")) isa = Isa::Avx2;
#endif
  return *RLX_FOR_ISA(isa, blocked::kRoundedKernels);
}

}  // namespace rlx::cpu
#endif
