#include "kernels/cpu/dense/direct_product.h"

#include <algorithm>

#include "kernels/cpu/dispatch.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/dense/direct_product.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/dense/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE::dense {
namespace {

/// Calls `addProducts(sums, row, column)` for each kWidth columns of each row, and stores the
/// result.
template <int kWidth, typename AddProducts>
HWY_INLINE void forEachResult(const DirectProduct& product, float* y, const Epilogue& epilogue,
                              const AddProducts& addProducts) {
  const hn::CappedTag<float, kWidth> d;
  const auto lowest = hn::Set(d, epilogue.lowest);
  const auto highest = hn::Set(d, epilogue.highest);
  int64_t column = 0;
  do {
    const auto bias = epilogue.bias != nullptr ? hn::LoadU(d, epilogue.bias + column) : hn::Zero(d);
    int64_t row = 0;
    do {
      auto sums = addProducts(bias, row, column);
      if (epilogue.residual != nullptr) {
        const float* residual = epilogue.residual + row * epilogue.residualStride + column;
        sums = hn::Add(sums, hn::LoadU(d, residual));
      }
      hn::StoreU(clamp(sums, lowest, highest), d, y + row * product.yRowStride + column);
    } while (++row < product.rows);
    column += static_cast<int64_t>(hn::Lanes(d));
  } while (column < product.columns);
}

/// The columns are a multiple of kWidth: a partial vector could not be forwarded from the store of
/// the step before. A kDepth of 0 takes any depth.
template <int kWidth, int kDepth>
void multiplyTiny(const DirectProduct& product, const float* a, const float* b, float* y,
                  const Epilogue& epilogue) {
  const hn::CappedTag<float, kWidth> d;
  const int64_t depth = kDepth > 0 ? kDepth : product.depth;
  forEachResult<kWidth>(product, y, epilogue, [&](auto sums, int64_t row, int64_t column) HWY_ATTR {
    const float* left = a + row * product.aRowStride;
    const float* right = b + (kWidth == 1 ? column * product.bColumnStride : column);
#pragma GCC unroll 4
    for (int64_t k = 0; k < depth; ++k) {
      sums = hn::MulAdd(hn::Set(d, left[k]), hn::LoadU(d, right + k * product.bRowStride), sums);
    }
    return sums;
  });
}

HWY_INLINE float dot(const float* left, const float* right, int64_t depth) {
  constexpr int64_t kSums = 4;
  Vector sums[kSums] = {hn::Zero(kFloats), hn::Zero(kFloats), hn::Zero(kFloats), hn::Zero(kFloats)};
  const auto add = [&](Vector& sum, int64_t k) HWY_ATTR {
    sum = hn::MulAdd(hn::LoadU(kFloats, left + k), hn::LoadU(kFloats, right + k), sum);
  };
  int64_t k = 0;
  for (; k + kSums * kLanes <= depth; k += kSums * kLanes) {
    RLX_UNROLLED
    for (int64_t sum = 0; sum < kSums; ++sum) add(sums[sum], k + sum * kLanes);
  }
  for (; k + kLanes <= depth; k += kLanes) add(sums[0], k);
  if (k < depth) {
    sums[1] =
        hn::MulAdd(load<true>(left + k, depth - k), load<true>(right + k, depth - k), sums[1]);
  }
  return hn::ReduceSum(kFloats, hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3])));
}

/// b is dense down its columns.
void multiplyByDots(const DirectProduct& product, const float* a, const float* b, float* y,
                    const Epilogue& epilogue) {
  forEachResult<1>(product, y, epilogue, [&](auto bias, int64_t row, int64_t column) HWY_ATTR {
    const float sum =
        dot(a + row * product.aRowStride, b + column * product.bColumnStride, product.depth);
    return hn::Add(bias, hn::Set(hn::CappedTag<float, 1>(), sum));
  });
}

template <int kWidth>
DirectKernel tinyKernelFor(int64_t depth) {
  switch (depth) {
    case 1: return multiplyTiny<kWidth, 1>;
    case 2: return multiplyTiny<kWidth, 2>;
    case 3: return multiplyTiny<kWidth, 3>;
    case 4: return multiplyTiny<kWidth, 4>;
    default: return multiplyTiny<kWidth, 0>;
  }
}

}  // namespace

DirectKernel chooseDirectKernel(const DirectProduct& product) {
  const int64_t fewerLines = std::min(product.rows, product.columns);
  if (fewerLines == 0) return nullptr;
  if (product.bRowStride == 1 && product.depth >= 16 && fewerLines <= 2) return multiplyByDots;

  // About what it costs to set a tile up, in vector multiply-adds.
  constexpr int64_t kMostSteps = 256;
  constexpr int64_t kLongestChain = 32;
  if (product.columns >= kPanelColumns || product.depth > kLongestChain) return nullptr;
  const bool takesQuads = product.columns % 4 == 0 && product.bColumnStride == 1;
  const int64_t stepsPerRow = (takesQuads ? product.columns / 4 : product.columns) * product.depth;
  if (stepsPerRow > kMostSteps / product.rows) return nullptr;
  return takesQuads ? tinyKernelFor<4>(product.depth) : tinyKernelFor<1>(product.depth);
}

}  // namespace rlx::cpu::HWY_NAMESPACE::dense
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rlx::cpu {

DirectKernel findDirectKernel(const DirectProduct& product, Isa isa) {
  return RLX_FOR_ISA(isa, dense::chooseDirectKernel)(product);
}

}  // namespace rlx::cpu
#endif
