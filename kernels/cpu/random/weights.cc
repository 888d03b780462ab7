#include "kernels/cpu/random/weights.h"

#include <bit>
#include <cmath>

#include "kernels/cpu/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/random/weights.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/elementwise/vector_math-inl.h"
#include "kernels/cpu/reduction/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE {
namespace {

float greatestNumber(const float* logits, int64_t length) {
  return foldSpan<QuickMaxOperation, float>(0, length, [&](int64_t index, auto count) HWY_ATTR {
    return maxOfNumbers(loadLanes(logits + index, count), identityOf<MaxOperation, float>());
  });
}

double weigh(const float* logits, int64_t length, float greatest, float floor,
             float inverseTemperature, float* weights) {
  const auto greatestLanes = splat(greatest);
  const auto floorLanes = splat(floor);
  const auto factor = splat(inverseTemperature);
  return sumRow<float>(length, [&](int64_t index, auto count) HWY_ATTR {
    const auto logit = loadLanes(logits + index, count);
    // The greatest logits weigh 1 even if they, or the factor, are infinite.
    const auto exponent = hn::IfThenZeroElse(hn::Eq(logit, greatestLanes),
                                             hn::Mul(hn::Sub(logit, greatestLanes), factor));
    const auto weight = hn::IfThenElseZero(hn::Ge(logit, floorLanes),
                                           math::expOfNonPositive(TagOf<float>(), exponent));
    storeLanes(weight, weights + index, count);
    return weight;
  });
}

double sumAbove(const float* weights, int64_t length, float pivot) {
  const auto pivots = splat(pivot);
  return sumRow<float>(length, [&](int64_t index, auto count) HWY_ATTR {
    const auto weight = loadLanes(weights + index, count);
    return hn::IfThenElseZero(hn::Gt(weight, pivots), weight);
  });
}

struct WeightRange {
  float least;  ///< Positive.
  float greatest;
};

/// Copies the weights in `range`, returns their count, and shrinks the range to fit them. `target`
/// may be `weights`.
int64_t keepRange(const float* weights, int64_t length, WeightRange& range, float* target) {
  const TagOf<float> d;
  const auto low = splat(range.least);
  const auto high = splat(range.greatest);
  auto least = high;
  auto greatest = low;
  int64_t kept = 0;
  forEachVector<float>(length, [&](int64_t index, auto count) HWY_ATTR {
    const auto weight = loadLanes(weights + index, count);
    const auto inside = hn::And(hn::Ge(weight, low), hn::Le(weight, high));
    least = hn::Min(least, hn::IfThenElse(inside, weight, high));
    greatest = hn::Max(greatest, hn::IfThenElseZero(inside, weight));
    storeLanes(hn::Compress(weight, inside), target + kept);
    kept += static_cast<int64_t>(hn::CountTrue(d, inside));
  });
  range = {foldLanes<ExtremeOperation<false, false>>(least),
           foldLanes<QuickMaxOperation>(greatest)};
  return kept;
}

/// Zeroes the weights under `cutoff`, and those that equal it after the first `ties`.
void zeroBelow(float* weights, int64_t length, float cutoff, int64_t ties) {
  const TagOf<float> d;
  const auto cutoffs = splat(cutoff);
  forEachVector<float>(length, [&](int64_t index, auto count) HWY_ATTR {
    const auto weight = loadLanes(weights + index, count);
    storeLanes(hn::IfThenElseZero(hn::Gt(weight, cutoffs), weight), weights + index, count);
    for (uint64_t equal = hn::BitsFromMask(d, hn::Eq(weight, cutoffs)); equal != 0 && ties > 0;
         equal &= equal - 1, --ties) {
      weights[index + std::countr_zero(equal)] = cutoff;
    }
  });
}

/// Bisects for the least weight of the nucleus. Each step drops the side that can't hold it, so all
/// of them together cost a few passes over the row.
void keepNucleus(float* weights, int64_t length, double total, float share, float* spare) {
  // Rounded as `share` itself was, so that 0.3 of ten equal weights is three of them.
  const double target = static_cast<float>(share * total);
  // Weights under this add up to half of what the nucleus leaves out, at most.
  const double negligible = (1.0 - share) * total / static_cast<double>(2 * length);
  WeightRange range{static_cast<float>(std::min(negligible, 1.0)), 1};
  double sumOfGreater = 0;
  const float* remaining = weights;
  for (int64_t count = length; range.least < range.greatest; remaining = spare) {
    // Positive floats are ordered as their bits are.
    const auto pivot = std::bit_cast<float>(
        (std::bit_cast<uint32_t>(range.least) + std::bit_cast<uint32_t>(range.greatest)) / 2);
    const double sum = sumOfGreater + sumAbove(remaining, count, pivot);
    if (sum >= target) {
      range.least = std::nextafter(pivot, 1.0F);
    } else {
      range.greatest = pivot;
      sumOfGreater = sum;
    }
    count = keepRange(remaining, count, range, spare);
    // Rounding may leave the target just out of reach: the nucleus is then all above the pivot.
    if (count == 0) return zeroBelow(weights, length, pivot, 0);
  }
  const double ties = std::ceil((target - sumOfGreater) / range.least);
  zeroBelow(weights, length, range.least,
            static_cast<int64_t>(std::clamp(ties, 1.0, static_cast<double>(length))));
}

void accumulate(const float* weights, int64_t length, double* sums) {
  double total = 0;
  for (int64_t start = 0; start < length; start += kWeightBlock) {
    total += foldElements<AddOperation>(weights + start, std::min(kWeightBlock, length - start));
    *sums++ = total;
  }
}

}  // namespace

WeightKernels weightKernels() {
  return {greatestNumber, weigh, keepNucleus, accumulate};
}

}  // namespace rlx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rlx::cpu {

WeightKernels weightKernels(Isa isa) {
  return RLX_FOR_ISA(isa, weightKernels)();
}

}  // namespace rlx::cpu
#endif
