#include "kernels/cpu/integer/tile.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "kernels/cpu/dispatch.h"
#include "kernels/cpu/integer/wide.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/integer/tile.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/dense/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE::integer_tile {

namespace hn = hwy::HWY_NAMESPACE;
using dense::advance;
using integer::kPanelColumns;
using integer::kStepBytes;
using integer::kStepDepth;
using integer::kTileColumns;
using integer::Tile;
using integer::TileKernel;

constexpr hn::CappedTag<int32_t, kPanelColumns> kInts;
constexpr hn::Repartition<int16_t, decltype(kInts)> kShorts;
constexpr hn::Repartition<uint16_t, decltype(kInts)> kUnsignedShorts;
constexpr hn::Repartition<int8_t, decltype(kInts)> kBytes;
constexpr int kLanes = hn::MaxLanes(kInts);
constexpr int64_t kTwoVectors = int64_t{2} * kLanes;
using Ints = hn::Vec<decltype(kInts)>;
using Shorts = hn::Vec<decltype(kShorts)>;

/// The sums of some rows by some vectors of columns, which stay in registers.
template <int kRows, int kVectors>
struct Sums {
  Ints at[kRows][kVectors];  // NOLINT(*-avoid-c-arrays): std::array drops vector attributes.

  HWY_INLINE void clear() {
    RLX_UNROLLED for (int row = 0; row < kRows; ++row) {
      RLX_UNROLLED for (int vector = 0; vector < kVectors; ++vector) {
        at[row][vector] = hn::Zero(kInts);
      }
    }
  }
  HWY_INLINE void store(int32_t* target) const {
    RLX_UNROLLED for (int row = 0; row < kRows; ++row) {
      RLX_UNROLLED for (int vector = 0; vector < kVectors; ++vector) {
        hn::StoreU(at[row][vector], kInts, target + row * kTileColumns + vector * kLanes);
      }
    }
  }
};

/// One step of a row, in every lane.
HWY_INLINE Ints broadcastStep(const uint8_t* row) {
  int32_t step = 0;
  std::memcpy(&step, row, sizeof(step));
  return hn::Set(kInts, step);
}

HWY_INLINE Ints loadStep(const int8_t* weights, int vector = 0) {
  return hn::BitCast(kInts, hn::LoadU(kBytes, weights + vector * kLanes * kStepDepth));
}

/// Adds one step with both operands widened to 16 bits, so that nothing can saturate.
template <int kRows>
HWY_INLINE void addWidenedStep(Sums<kRows, 2>& sums, const uint8_t* rows, int64_t rowStride,
                               const int8_t* weights) {
  const auto even = [](Shorts pairs)
                        HWY_ATTR { return hn::ShiftRight<8>(hn::ShiftLeft<8>(pairs)); };
  const Shorts left = hn::BitCast(kShorts, loadStep(weights, 0));
  const Shorts right = hn::BitCast(kShorts, loadStep(weights, 1));
  const Shorts leftEven = even(left);
  const Shorts rightEven = even(right);
  const Shorts leftOdd = hn::ShiftRight<8>(left);
  const Shorts rightOdd = hn::ShiftRight<8>(right);
  const auto add = [](Ints& sum, Shorts activations, Shorts column) HWY_ATTR {
    sum = hn::Add(sum, hn::WidenMulPairwiseAdd(kInts, activations, column));
#if RLX_DENSE_X86
    asm volatile("" : "+v"(sum.raw));  // Keeps the order, and with it the sums in registers.
#endif
  };
  RLX_UNROLLED for (int row = 0; row < kRows; ++row) {
    const auto step = hn::BitCast(kUnsignedShorts, broadcastStep(rows + row * rowStride));
    const Shorts low = hn::BitCast(kShorts, hn::And(step, hn::Set(kUnsignedShorts, UINT8_MAX)));
    add(sums.at[row][0], low, leftEven);
    add(sums.at[row][1], low, rightEven);
    const Shorts high = hn::BitCast(kShorts, hn::ShiftRight<8>(step));
    add(sums.at[row][0], high, leftOdd);
    add(sums.at[row][1], high, rightOdd);
  }
}

template <int kRows>
HWY_NOINLINE void multiplyWidened(const Tile& tile, int32_t* target) {
  const int64_t rowStride = tile.rowStride;
  const int64_t panelBytes = tile.steps * kStepBytes;
  for (int64_t column = 0; column < int64_t{tile.panelCount} * kPanelColumns;
       column += kTwoVectors) {
    const int8_t* weights =
        tile.panels + column / kPanelColumns * panelBytes + column % kPanelColumns * kStepDepth;
    const uint8_t* rows = tile.rows;
    Sums<kRows, 2> sums;
    sums.clear();
    for (const int8_t* end = weights + panelBytes; weights < end; advance(weights, kStepBytes)) {
      addWidenedStep(sums, rows, rowStride, weights);
      advance(rows, kStepDepth);
    }
    sums.store(target + column);
  }
}

// Eight sums leave room for the four vectors of weights of a widened step, or of a paired one.
constexpr int kNarrowRows = 4;

#if RLX_DENSE_X86 && HWY_TARGET == HWY_AVX2

using integer::kStepsPerWord;
using integer::Risks;

alignas(32) constexpr std::array<int16_t, 16> kOnes = {1, 1, 1, 1, 1, 1, 1, 1,
                                                       1, 1, 1, 1, 1, 1, 1, 1};

/// Adds, or takes away, `kSteps` steps through 16-bit sums, which may saturate or wrap.
template <int kSteps, bool kSubtracts, int kRows>
HWY_INLINE void addNarrowSteps(Sums<kRows, 2>& sums, const uint8_t* rows, int64_t rowStride,
                               const int8_t* weights) {
  Sums<kSteps, 2> columns;
  RLX_UNROLLED for (int step = 0; step < kSteps; ++step) {
    columns.at[step][0] = loadStep(weights + step * kStepBytes, 0);
    columns.at[step][1] = loadStep(weights + step * kStepBytes, 1);
  }
  RLX_UNROLLED for (int row = 0; row < kRows; ++row) {
    const Ints first = broadcastStep(rows);
    const Ints last = broadcastStep(rows + int64_t{kSteps - 1} * kStepDepth);
    advance(rows, rowStride);
    RLX_UNROLLED for (int vector = 0; vector < 2; ++vector) {
      __m256i narrow;
      __m256i& sum = sums.at[row][vector].raw;
      asm volatile("vpmaddubsw %2, %1, %0"
                   : "=x"(narrow)
                   : "x"(first.raw), "x"(columns.at[0][vector].raw));
      if constexpr (kSteps == 2) {
        __m256i other;
        asm volatile("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0"
                     : "+x"(narrow), "=&x"(other)
                     : "x"(last.raw), "x"(columns.at[1][vector].raw));
      }
      asm volatile("vpmaddwd %1, %0, %0" : "+x"(narrow) : "m"(kOnes));
      if constexpr (kSubtracts) {
        asm volatile("vpsubd %1, %0, %0" : "+x"(sum) : "x"(narrow));
      } else {
        asm volatile("vpaddd %1, %0, %0" : "+x"(sum) : "x"(narrow));
      }
    }
  }
}

/// The steps that neither operand shows to be safe.
template <int kSteps>
HWY_INLINE uint64_t doubtfulSteps(const Risks& rows, const Risks& panel) {
  return kSteps == 2 ? rows.paired & panel.paired : rows.single & panel.single;
}

/// Takes every step through 16-bit sums, and then puts right those that were doubtful.
template <int kRows, int kSteps>
HWY_NOINLINE void multiplyNarrow(const Tile& tile, int32_t* target) {
  const int64_t words = tile.riskWords;
  const int64_t rowStride = tile.rowStride;
  const int64_t upcomingRate = tile.upcomingRate;
  const int8_t* upcoming = tile.upcoming;
  const int8_t* weights = tile.panels;
  for (int64_t panel = 0; panel < tile.panelCount; ++panel) {
    const int8_t* start = weights;
    const int8_t* end = start + tile.steps * kStepBytes;
    Sums<kRows, 2> sums;
    sums.clear();
    for (const uint8_t* rows = tile.rows; weights < end; upcoming += upcomingRate) {
      __builtin_prefetch(upcoming);
      RLX_UNROLLED for (int step = 0; step < 2; step += kSteps) {
        addNarrowSteps<kSteps, false>(sums, rows, rowStride, weights);
        advance(rows, int64_t{kSteps} * kStepDepth);
        advance(weights, int64_t{kSteps} * kStepBytes);
      }
    }
    for (int64_t word = 0; word < words; ++word) {
      uint64_t doubtful =
          doubtfulSteps<kSteps>(tile.rowRisks[word], tile.panelRisks[panel * words + word]);
      for (; doubtful != 0; doubtful &= doubtful - 1) {
        const int64_t first = word * kStepsPerWord + std::countr_zero(doubtful);
        addNarrowSteps<kSteps, true>(sums, tile.rows + first * kStepDepth, rowStride,
                                     start + first * kStepBytes);
        for (int64_t step = first; step < first + kSteps; ++step) {
          addWidenedStep(sums, tile.rows + step * kStepDepth, rowStride, start + step * kStepBytes);
        }
      }
    }
    sums.store(target + panel * kPanelColumns);
  }
}

// In vector instructions for four rows. Putting right includes a mispredicted branch.
constexpr int64_t kPairedCost = 20;
constexpr int64_t kSingleCost = 24;
constexpr int64_t kWidenedCost = 46;
constexpr int64_t kPairedRepairCost = 160;
constexpr int64_t kSingleRepairCost = 90;

struct Costs {
  int64_t paired;
  int64_t single;
};

HWY_INLINE Costs costsOf(const Tile& tile) {
  const int64_t steps = tile.steps * tile.panelCount;
  Costs costs{kPairedCost * steps, kSingleCost * steps};
  for (int64_t word = 0; word < tile.riskWords; ++word) {
    const Risks rows = tile.rowRisks[word];
    if (rows.paired == 0) continue;
    for (int64_t panel = 0; panel < tile.panelCount; ++panel) {
      const Risks& risks = tile.panelRisks[panel * tile.riskWords + word];
      costs.paired += kPairedRepairCost * std::popcount(doubtfulSteps<2>(rows, risks));
      costs.single += kSingleRepairCost * std::popcount(doubtfulSteps<1>(rows, risks));
    }
  }
  return costs;
}

template <int kRows>
void multiplyRows(const Tile& tile, int32_t* sums) {
  const auto [paired, single] = costsOf(tile);
  if (std::min(paired, single) > kWidenedCost * tile.steps * tile.panelCount) {
    multiplyWidened<kRows>(tile, sums);
  } else if (paired < single) {
    multiplyNarrow<kRows, 2>(tile, sums);
  } else {
    multiplyNarrow<kRows, 1>(tile, sums);
  }
}

int64_t lossBesideWide(const Tile& tile) {
  constexpr int64_t kWideCost = 32;
  constexpr int64_t kPanelCost = 30;
  constexpr int64_t kTileCost = 80;
  const auto [paired, single] = costsOf(tile);
  const int64_t steps = tile.steps * tile.panelCount;
  return std::min({paired, single, kWidenedCost * steps}) + kPanelCost * tile.panelCount +
         kTileCost - kWideCost * steps;
}

void findRisks(const Tile& tile, Risks* risks) {
  constexpr uint64_t kFirstSteps = 0x5555'5555'5555'5555;
  const hn::RebindToUnsigned<decltype(kBytes)> activations;
  const auto stepsOverLimit = [](Shorts sums) HWY_ATTR {
    const auto excess = hn::SaturatedSub(hn::BitCast(kUnsignedShorts, sums),
                                         hn::Set(kUnsignedShorts, integer::kSafeActivations));
    return hn::BitsFromMask(kInts, hn::Gt(hn::BitCast(kInts, excess), hn::Zero(kInts)));
  };
  for (int64_t first = 0; first < tile.steps; first += kStepsPerWord) {
    Risks word;
    const int64_t count = std::min<int64_t>(kStepsPerWord, tile.steps - first);
    for (int64_t step = 0; step < count; step += kLanes) {
      Shorts single = hn::Zero(kShorts);
      Shorts paired = single;
      for (int row = 0; row < tile.rowCount; ++row) {
        const uint8_t* source = tile.rows + row * tile.rowStride + (first + step) * kStepDepth;
        const Shorts sums =
            hn::SatWidenMulPairwiseAdd(kShorts, hn::LoadU(activations, source), hn::Set(kBytes, 1));
        const Shorts others = hn::BitCast(kShorts, hn::Reverse2(kInts, hn::BitCast(kInts, sums)));
        single = hn::Max(single, sums);
        paired = hn::Max(paired, hn::Add(sums, others));
      }
      word.single |= stepsOverLimit(single) << step;
      word.paired |= (stepsOverLimit(paired) << step) & kFirstSteps;
    }
    // A plan's marks past the last step must meet none here.
    const uint64_t inside = ~uint64_t{0} >> (kStepsPerWord - count);
    risks[first / kStepsPerWord] = {word.single & inside, word.paired & inside};
  }
}

#elif RLX_DENSE_X86 && HWY_TARGET == HWY_AVX3

/// Up to 24 sums, four vectors of weights and a broadcast step, by VNNI's exact dot product.
template <int kRows, int kPanels>
HWY_NOINLINE void multiplyPanels(const Tile& tile, int32_t* target) {
  const int64_t panelBytes = tile.steps * kStepBytes;
  const int64_t rowStride = tile.rowStride;
  const int64_t upcomingRate = tile.upcomingRate * kPanels / 2;
  const int8_t* upcoming = tile.upcoming;
  const uint8_t* rows = tile.rows;
  const int8_t* end = tile.panels + panelBytes;
  Sums<kRows, kPanels> sums;
  sums.clear();
  for (const int8_t* weights = tile.panels; weights < end; advance(weights, kStepBytes)) {
    __builtin_prefetch(upcoming);
    Sums<1, kPanels> columns;
    RLX_UNROLLED for (int panel = 0; panel < kPanels; ++panel) {
      columns.at[0][panel] = loadStep(weights + panel * panelBytes);
    }
    RLX_UNROLLED for (int row = 0; row < kRows; ++row) {
      const Ints step = broadcastStep(rows + row * rowStride);
      RLX_UNROLLED for (int panel = 0; panel < kPanels; ++panel) {
        asm volatile("vpdpbusd %2, %1, %0"
                     : "+v"(sums.at[row][panel].raw)
                     : "v"(step.raw), "v"(columns.at[0][panel].raw));
      }
    }
    advance(rows, kStepDepth);
    upcoming += upcomingRate;
  }
  sums.store(target);
}

template <int kRows>
void multiplyRows(const Tile& tile, int32_t* sums) {
  static constexpr std::array kByPanels = {multiplyPanels<kRows, 1>, multiplyPanels<kRows, 2>,
                                           multiplyPanels<kRows, 3>, multiplyPanels<kRows, 4>};
  kByPanels[tile.panelCount - 1](tile, sums);
}

#else

template <int kRows>
void multiplyRows(const Tile& tile, int32_t* sums) {
  multiplyWidened<kRows>(tile, sums);
}

#endif

template <int... kIndices>
TileKernel kernelOf(std::integer_sequence<int, kIndices...> /*rows*/) {
  static constexpr std::array kByRows = {multiplyRows<kIndices + 1>...};
  return {sizeof...(kIndices),
          [](const Tile& tile, int32_t* sums) HWY_ATTR { kByRows[tile.rowCount - 1](tile, sums); }};
}

TileKernel kernel() {
  constexpr bool kIsWide = RLX_DENSE_X86 && HWY_TARGET == HWY_AVX3;
  constexpr int kRows = kIsWide ? integer::kMaxTileRows : kNarrowRows;
  TileKernel result = kernelOf(std::make_integer_sequence<int, kRows>());
#if RLX_DENSE_X86 && HWY_TARGET == HWY_AVX2
  result.findRisks = findRisks;
  result.lossBesideWide = lossBesideWide;
#endif
  return result;
}

}  // namespace rlx::cpu::HWY_NAMESPACE::integer_tile
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rlx::cpu::integer {

TileKernel tileKernelFor(Isa isa) {
  return RLX_FOR_ISA(integerIsaFor(isa), integer_tile::kernel)();
}

}  // namespace rlx::cpu::integer
#endif
