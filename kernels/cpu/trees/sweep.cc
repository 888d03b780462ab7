#include "kernels/cpu/trees/sweep.h"

#include <algorithm>

#include "kernels/cpu/dispatch.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/trees/sweep.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;
namespace {

using Words = hn::ScalableTag<int32_t>;
using Bytes = hn::Repartition<int8_t, Words>;
constexpr int64_t kLanes = hn::MaxLanes(Words());
/// A row's leaf takes a byte, so one vector of leaves serves four of keys.
constexpr int64_t kVectorRows = 4 * kLanes;
constexpr int64_t kVectors = kSweptRows / kVectorRows;

/// Byte j of word i is all ones where the test holds for row j * kLanes + i. Blends give that order
/// without crossing lanes.
HWY_INLINE hn::Vec<Bytes> holds(const int32_t* keys, hn::Vec<Words> bias, hn::Vec<Words> limit) {
  const auto part = [&](int64_t index) HWY_ATTR {
    const auto shifted = hn::Add(hn::LoadU(Words(), keys + index * kLanes), bias);
    return hn::BitCast(hn::Repartition<int16_t, Words>(),
                       hn::VecFromMask(Words(), hn::Lt(shifted, limit)));
  };
  return hn::OddEven(hn::BitCast(Bytes(), hn::OddEven(part(3), part(1))),
                     hn::BitCast(Bytes(), hn::OddEven(part(2), part(0))));
}

HWY_INLINE void storeVotes(hn::Vec<Bytes> leaves, const KeyedTree& tree, uint32_t* votes) {
  const hn::RebindToUnsigned<Words> tag;
  auto numbers = hn::BitCast(tag, hn::Sub(leaves, hn::Set(Bytes(), SweptCut::kFirstLeaf)));
  for (int64_t part = 0; part < 4; ++part, numbers = hn::ShiftRight<8>(numbers)) {
    const auto skipped =
        hn::Mul(hn::And(numbers, hn::Set(tag, 0xFF)), hn::Set(tag, tree.votesPerLeaf));
    hn::StoreU(hn::Add(skipped, hn::Set(tag, tree.firstVote)), tag, votes + part * kLanes);
  }
}

}  // namespace

void sweepRows(const KeyedForest& forest, const KeyedTree& tree, const uint32_t* keys,
               int64_t stride, int64_t rows, uint32_t* votes) {
  const std::span rest = forest.cuts.subspan(std::min<size_t>(tree.firstCut, forest.cuts.size()));
  const std::span cuts = rest.first(std::min<size_t>(tree.cutCount, rest.size()));
  const size_t lastColumn = forest.columns.size() - 1;
  for (int64_t first = 0; first < rows; first += kSweptRows) {
    hn::Vec<Bytes> leaves[kVectors];
    HWY_UNROLL(4)
    for (int64_t index = 0; index < kVectors; ++index) {
      leaves[index] = hn::Set(Bytes(), SweptCut::kFirstLeaf);
    }
    for (const SweptCut& cut : cuts) {
      const auto* column = reinterpret_cast<const int32_t*>(keys) + first +
                           std::min<size_t>(cut.test.column, lastColumn) * stride;
      const auto bias = hn::Set(Words(), static_cast<int32_t>(cut.test.bias));
      const auto limit = hn::Set(Words(), cut.test.limit);
      const auto from = hn::Set(Bytes(), static_cast<int8_t>(cut.from));
      const auto to = hn::Set(Bytes(), static_cast<int8_t>(cut.to));
      HWY_UNROLL(4)
      for (int64_t index = 0; index < kVectors; ++index) {
        const auto passes = hn::MaskFromVec(holds(column + index * kVectorRows, bias, limit));
        leaves[index] =
            hn::IfThenElse(hn::AndNot(hn::Lt(leaves[index], from), passes), to, leaves[index]);
      }
    }
    HWY_UNROLL(4)
    for (int64_t index = 0; index < kVectors; ++index) {
      storeVotes(leaves[index], tree, votes + first + index * kVectorRows);
    }
  }
}

}  // namespace rlx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rlx::cpu {

void sweepTree(Isa isa, const KeyedForest& forest, const KeyedTree& tree, const uint32_t* keys,
               int64_t stride, int64_t rows, uint32_t* votes) {
  RLX_FOR_ISA(isa, sweepRows)(forest, tree, keys, stride, rows, votes);
}

}  // namespace rlx::cpu
#endif
