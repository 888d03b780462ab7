#include "kernels/cpu/integer/wide.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/cpu/dense/epilogue.h"
#include "kernels/cpu/dispatch.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/integer/wide.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/dense/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE::integer_wide {

#if RLX_DENSE_X86 && HWY_TARGET == HWY_AVX3

const integer::WideKernels* kernels() {
  return nullptr;
}

#else

namespace hn = hwy::HWY_NAMESPACE;
using dense::advance;
using integer::kPanelColumns;
using integer::kStepDepth;
using integer::kWideStepElements;
using integer::WideBlock;

constexpr hn::CappedTag<int32_t, kPanelColumns / 2> kInts;
constexpr hn::Repartition<int16_t, decltype(kInts)> kShorts;
constexpr int64_t kLanes = hn::MaxLanes(kInts);
using Ints = hn::Vec<decltype(kInts)>;
using Shorts = hn::Vec<decltype(kShorts)>;

// Twelve sums, two vectors of weights, a pair of inputs and a product take 16 registers.
constexpr int kTileRows = 6;

HWY_INLINE void addProducts(Ints (&sums)[2], Shorts inputs, Shorts left, Shorts right) {
#if RLX_DENSE_X86 && HWY_TARGET == HWY_AVX2
  __m256i products;
  asm volatile(
      "vpmaddwd %4, %3, %2\n\tvpmaddwd %5, %3, %3\n\tvpaddd %2, %0, %0\n\tvpaddd %3, %1, %1"
      : "+x"(sums[0].raw), "+x"(sums[1].raw), "=&x"(products), "+&x"(inputs.raw)
      : "x"(left.raw), "x"(right.raw));
#else
  sums[0] = hn::Add(sums[0], hn::WidenMulPairwiseAdd(kInts, inputs, left));
  sums[1] = hn::Add(sums[1], hn::WidenMulPairwiseAdd(kInts, inputs, right));
#if RLX_DENSE_X86
  // Keeps the order, and with it the sums in registers.
  asm volatile("" : "+x"(sums[0].raw), "+x"(sums[1].raw));
#endif
#endif
}

template <int kRows>
HWY_INLINE void addPair(Ints (&sums)[kRows][2], const std::byte* const (&halves)[2],
                        int64_t rowBytes, int64_t offset, const int16_t* weights) {
  const Shorts left = hn::LoadU(kShorts, weights);
  const Shorts right = hn::LoadU(kShorts, weights + 2 * kLanes);
  RLX_UNROLLED for (int row = 0; row < kRows; ++row) {
    int32_t pair = 0;
    std::memcpy(&pair, halves[row / 3] + row % 3 * rowBytes + offset, sizeof(pair));
    addProducts(sums[row], hn::BitCast(kShorts, hn::Set(kInts, pair)), left, right);
  }
}

/// Computes two vectors of columns of `rows`, which are a multiple of kRows.
template <int kRows>
void multiplyTiles(const WideBlock& shared, IndexRange rows, int64_t column, uintptr_t& prefetch,
                   int64_t prefetchStep) {
  const WideBlock block = shared;  // Stores can't alias a local copy.
  const int16_t* start = block.panel + 2 * column;
  const int16_t* end = start + block.steps * kWideStepElements;
  constexpr int64_t kPairBytes = 2 * sizeof(int16_t);
  const int64_t rowBytes = block.rowStride * int64_t{sizeof(int16_t)};
  uintptr_t upcoming = prefetch;
  for (int64_t first = rows.begin; first < rows.end; first += kRows) {
    Ints sums[kRows][2];
    RLX_UNROLLED for (auto& row : sums) row[0] = row[1] = hn::Zero(kInts);
    // Three rows are addressed from each of these without further instructions.
    const std::byte* halves[2] = {reinterpret_cast<const std::byte*>(block.rows) +
                                  first * rowBytes};
    if constexpr (kRows > 3) halves[1] = halves[0] + 3 * rowBytes;
    const int16_t* weights = start;
    do {
      __builtin_prefetch(reinterpret_cast<const void*>(upcoming), 0, 2);
      addPair(sums, halves, rowBytes, 0, weights);
      addPair(sums, halves, rowBytes, kPairBytes, weights + kWideStepElements / 2);
      advance(upcoming, prefetchStep);
      advance(halves[0], 2 * kPairBytes);
      if constexpr (kRows > 3) advance(halves[1], 2 * kPairBytes);
      advance(weights, kWideStepElements);
    } while (weights != end);
    int32_t* target = block.sums + first * block.sumStride + column;
    RLX_UNROLLED for (const auto& row : sums) {
      hn::StoreU(row[0], kInts, target);
      hn::StoreU(row[1], kInts, target + kLanes);
      advance(target, block.sumStride);
    }
  }
  prefetch = upcoming;
}

void multiply(const WideBlock& block) {
  static constexpr std::array kByRows = {multiplyTiles<1>, multiplyTiles<2>,
                                         multiplyTiles<3>, multiplyTiles<4>,
                                         multiplyTiles<5>, multiplyTiles<kTileRows>};
  // Tiles differ by at most one row.
  const int64_t tiles = divideRoundingUp(block.rowCount, kTileRows);
  const int64_t tall = divideRoundingUp(block.rowCount, tiles);
  const int64_t tallRows = (block.rowCount - tiles * (tall - 1)) * tall;
  const int64_t step = divideRoundingUp(block.upcomingRate * 2 * kLanes / kPanelColumns, tiles);
  auto prefetch = reinterpret_cast<uintptr_t>(block.upcoming);
  for (int64_t column = 0; column < kPanelColumns; column += 2 * kLanes) {
    kByRows[tall - 1](block, {0, tallRows}, column, prefetch, step);
    if (tallRows < block.rowCount) {
      kByRows[tall - 2](block, {tallRows, block.rowCount}, column, prefetch, step);
    }
  }
}

void widenRows(const uint8_t* rows, int64_t rowStride, int64_t rowCount, int64_t length,
               int16_t* wide, int64_t wideStride) {
  const hn::Rebind<uint8_t, decltype(kShorts)> bytes;
  for (int64_t row = 0; row < rowCount; ++row, rows += rowStride, wide += wideStride) {
    for (int64_t at = 0; at < length; at += 2 * kLanes) {
      hn::StoreU(hn::PromoteTo(kShorts, hn::LoadU(bytes, rows + at)), kShorts, wide + at);
    }
  }
}

void widenPanel(const int8_t* panel, int64_t steps, int16_t* wide) {
  const hn::Repartition<int8_t, decltype(kInts)> bytes;
  for (int64_t step = 0; step < steps; ++step, wide += kWideStepElements) {
    RLX_UNROLLED for (int64_t column = 0; column < kPanelColumns; column += kLanes) {
      const Shorts both = hn::BitCast(kShorts, hn::LoadU(bytes, panel));
      panel += kLanes * kStepDepth;
      const Shorts even = hn::ShiftRight<8>(hn::ShiftLeft<8>(both));
      const Shorts odd = hn::ShiftRight<8>(both);
      const Shorts raised = hn::BitCast(kShorts, hn::ShiftLeft<16>(hn::BitCast(kInts, odd)));
      const Shorts lowered = hn::BitCast(kShorts, hn::ShiftRight<16>(hn::BitCast(kInts, even)));
      hn::StoreU(hn::OddEven(raised, even), kShorts, wide + 2 * column);
      hn::StoreU(hn::OddEven(odd, lowered), kShorts, wide + kWideStepElements / 2 + 2 * column);
    }
  }
}

const integer::WideKernels* kernels() {
  static constexpr integer::WideKernels kKernels{multiply, widenRows, widenPanel};
  return &kKernels;
}

#endif

}  // namespace rlx::cpu::HWY_NAMESPACE::integer_wide
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rlx::cpu::integer {

Isa integerIsaFor(Isa isa) {
#if defined(__x86_64__)
  if (isa == Isa::Avx512 && !__builtin_cpu_supports("avx512vnni")) return Isa::Avx2;
#endif
  return isa;
}

const WideKernels* wideKernelsFor(Isa isa) {
  return RLX_FOR_ISA(integerIsaFor(isa), integer_wide::kernels)();
}

}  // namespace rlx::cpu::integer
#endif
