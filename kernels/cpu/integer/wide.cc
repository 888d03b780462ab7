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

HWY_INLINE void addProducts(Ints& sum, Shorts inputs, Shorts weights) {
#if RLX_DENSE_X86 && HWY_TARGET == HWY_AVX2
  __m256i products;
  asm volatile("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
               : "+x"(sum.raw), "=&x"(products)
               : "x"(inputs.raw), "x"(weights.raw));
#else
  sum = hn::Add(sum, hn::WidenMulPairwiseAdd(kInts, inputs, weights));
#if RLX_DENSE_X86
  asm volatile("" : "+x"(sum.raw));  // Keeps the order, and with it the sums in registers.
#endif
#endif
}

template <int kRows>
HWY_INLINE void addPair(Ints (&sums)[kRows][2], const int16_t* rows, int64_t rowStride,
                        const int16_t* weights) {
  const Shorts left = hn::LoadU(kShorts, weights);
  const Shorts right = hn::LoadU(kShorts, weights + 2 * kLanes);
  RLX_UNROLLED for (int row = 0; row < kRows; ++row) {
    int32_t pair = 0;
    std::memcpy(&pair, rows + row * rowStride, sizeof(pair));
    const Shorts inputs = hn::BitCast(kShorts, hn::Set(kInts, pair));
    addProducts(sums[row][0], inputs, left);
    addProducts(sums[row][1], inputs, right);
  }
}

/// Computes two vectors of columns of `rows`, which are a multiple of kRows.
template <int kRows>
void multiplyTiles(const WideBlock& shared, IndexRange rows, int64_t column, uintptr_t& prefetch,
                   int64_t prefetchStep) {
  const WideBlock block = shared;  // Stores can't alias a local copy.
  const int16_t* start = block.panel + 2 * column;
  const int16_t* end = start + block.steps * kWideStepElements;
  uintptr_t upcoming = prefetch;
  for (int64_t first = rows.begin; first < rows.end; first += kRows) {
    Ints sums[kRows][2];
    RLX_UNROLLED for (auto& row : sums) row[0] = row[1] = hn::Zero(kInts);
    const int16_t* inputs = block.rows + first * block.rowStride;
    const int16_t* weights = start;
    do {
      __builtin_prefetch(reinterpret_cast<const void*>(upcoming), 0, 2);
      addPair(sums, inputs, block.rowStride, weights);
      addPair(sums, inputs + 2, block.rowStride, weights + kWideStepElements / 2);
      advance(upcoming, prefetchStep);
      advance(inputs, kStepDepth);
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
