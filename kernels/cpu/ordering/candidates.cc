// The row is dealt into at least k interleaved groups. The k-th greatest of the groups' maxima is a
// threshold that k values reach, and a tight one whether the row is shuffled or sorted.
#include "kernels/cpu/ordering/candidates.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>

#include "kernels/cpu/dispatch.h"
#include "kernels/cpu/reduction/common.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/ordering/candidates.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/reduction/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE {
namespace {

using Floats = VectorOf<float>;
constexpr int64_t kLanes = kLanesOf<float>;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// The values after the last whole vector are left out, which only loosens the threshold.
HWY_INLINE void findGroupMaxima(const float* x, int64_t length, Floats sign, int64_t groups,
                                float* maxima) {
  constexpr int64_t kDeals = 4;
  const auto signedAt = [&](int64_t index) HWY_ATTR { return hn::Xor(loadLanes(x + index), sign); };
  for (int64_t group = 0; group < groups; group += kLanes) {
    storeLanes(splat(-kInfinity), maxima + group);
  }
  int64_t start = 0;
  for (; start + kDeals * groups <= length; start += kDeals * groups) {
    for (int64_t group = 0; group < groups; group += kLanes) {
      // Consecutive vectors join one group, so that memory is read in order.
      const int64_t index = start + group * kDeals;
      auto greatest = loadLanes(maxima + group);
#pragma GCC unroll 4
      for (int64_t deal = 0; deal < kDeals; ++deal) {
        greatest = maxOfNumbers(signedAt(index + deal * kLanes), greatest);
      }
      storeLanes(greatest, maxima + group);
    }
  }
  for (int64_t group = 0; start + kLanes <= length; start += kLanes) {
    storeLanes(maxOfNumbers(signedAt(start), loadLanes(maxima + group)), maxima + group);
    group = group + kLanes == groups ? 0 : group + kLanes;
  }
}

/// `count` is a multiple of the lanes. May reorder `values`.
HWY_INLINE float kthGreatest(float* values, int64_t count, int64_t k) {
  constexpr int64_t kMostCounted = 256;
  if (count > kMostCounted) {
    std::nth_element(values, values + k - 1, values + count, std::greater<>());
    return values[k - 1];
  }
  // Quadratic, but free of branches: the greatest value that at least k values reach.
  const TagOf<float> d;
  const TagOf<int32_t> integers;
  auto best = splat(-kInfinity);
  for (int64_t start = 0; start < count; start += kLanes) {
    const auto own = loadLanes(values + start);
    auto missing = splat(static_cast<int32_t>(k));
#pragma GCC unroll 4
    for (int64_t other = 0; other < count; ++other) {
      const auto reaches = hn::RebindMask(integers, hn::Ge(splat(values[other]), own));
      missing = hn::Add(missing, hn::VecFromMask(integers, reaches));
    }
    const auto fallsShort = hn::RebindMask(d, hn::Gt(missing, hn::Zero(integers)));
    best = hn::IfThenElse(fallsShort, best, hn::Max(best, own));
  }
  return foldLanes<QuickMaxOperation>(best);
}

}  // namespace

int64_t findCandidates(const float* x, int64_t length, CandidateQuery query, float* work,
                       uint32_t* positions) {
  constexpr int64_t kStep = 32;
  const TagOf<float> d;
  const int64_t groups = std::min(filterFloats(query.k), length & -kMostLanes);
  const auto sign = splat(query.least ? -0.0F : 0.0F);
  findGroupMaxima(x, length, sign, groups, work);
  const float threshold = std::max(kthGreatest(work, groups, query.k), query.floor);
  const float tie = query.least ? -threshold : threshold;

  auto limit = splat(threshold);
  int64_t tiesLeft = query.allTies ? length + 1 : query.k;
  int64_t found = 0;
  const auto collect = [&](int64_t start, uint64_t passing) HWY_ATTR {
    for (; passing != 0; passing &= passing - 1) {
      const int64_t position = start + std::countr_zero(passing);
      positions[found++] = static_cast<uint32_t>(position);
      tiesLeft -= x[position] == tie ? 1 : 0;
      if (HWY_UNLIKELY(tiesLeft == 0)) limit = splat(std::nextafter(threshold, kInfinity));
    }
  };
  const auto fails = [&](int64_t index, auto count) HWY_ATTR {
    return hn::Lt(hn::Xor(loadLanes(x + index, count), sign), limit);
  };
  int64_t start = 0;
  for (; start + kStep <= length; start += kStep) {
    uint64_t failing = 0;
#pragma GCC unroll 8
    for (int64_t offset = 0; offset < kStep; offset += kLanes) {
      failing |= hn::BitsFromMask(d, fails(start + offset, AllLanes{})) << offset;
    }
    collect(start, failing ^ ((uint64_t{1} << kStep) - 1));
  }
  for (; start < length; start += kLanes) {
    const int64_t count = std::min(kLanes, length - start);
    collect(start, hn::BitsFromMask(d, hn::AndNot(fails(start, count), hn::FirstN(d, count))));
  }
  return found;
}

}  // namespace rlx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rlx::cpu {

bool canFilter(int64_t length, int64_t k) {
  return k > 0 && k <= length / 2 && length >= roundUp(k, kMostLanes) &&
         length <= std::numeric_limits<int32_t>::max();
}

int64_t filterFloats(int64_t k) {
  // With 2k groups, about 1.4 k values of a shuffled row pass.
  return roundUp(2 * k, kMostLanes);
}

int64_t findCandidates(Isa isa, const float* x, int64_t length, CandidateQuery query, float* work,
                       uint32_t* positions) {
  return RLX_FOR_ISA(isa, findCandidates)(x, length, query, work, positions);
}

}  // namespace rlx::cpu
#endif
