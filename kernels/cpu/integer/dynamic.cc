#include "kernels/cpu/integer/dynamic.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "kernels/cpu/dense/blocking.h"
#include "kernels/cpu/dispatch.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/integer/dynamic.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/integer/bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE::integer_dynamic {

namespace hn = hwy::HWY_NAMESPACE;
using dense::kFloats;
using dense::kLanes;
using dense::Vector;
using integer_bytes::kBytes;
using integer_bytes::kInts;
using integer_bytes::kPackedVectors;

constexpr hn::RebindToUnsigned<dense::Floats> kBits;

/// The furthest that x reaches below zero and above it; either may be NaN where x has one. Floats
/// of one sign are ordered as their bits are, with NaN beyond infinity.
std::array<float, 2> reachOf(const float* x, int64_t count) {
  auto negative = hn::Set(kBits, uint32_t{1} << 31);
  auto positive = hn::Zero(kInts);
  const auto include = [&](Vector values) HWY_ATTR {
    negative = hn::Max(negative, hn::BitCast(kBits, values));
    positive = hn::Max(positive, hn::BitCast(kInts, values));
  };
  int64_t index = 0;
#pragma GCC unroll 4
  for (; index + kLanes <= count; index += kLanes) include(hn::LoadU(kFloats, x + index));
  include(hn::LoadN(kFloats, x + index, count - index));
  return {-hwy::BitCastScalar<float>(hn::ReduceMax(kBits, negative)),
          hwy::BitCastScalar<float>(hn::ReduceMax(kInts, positive))};
}

void encode(const float* x, int64_t count, const Quantization& quantization, uint8_t* y) {
  const Vector scale = hn::Set(kFloats, quantization.scale);
  const integer_bytes::Code code(quantization);
  constexpr int64_t kPacked = int64_t{kPackedVectors} * kLanes;
  int64_t index = 0;
  for (; index + kPacked <= count; index += kPacked) {
    Vector steps[kPackedVectors];  // NOLINT(*-avoid-c-arrays): std::array drops vector attributes.
    RLX_UNROLLED for (int64_t vector = 0; vector < kPackedVectors; ++vector) {
      steps[vector] = hn::Div(hn::LoadU(kFloats, x + index + vector * kLanes), scale);
    }
    code.storePacked(steps, y + index);
  }
  for (; index < count; index += kLanes) {
    const Vector steps = hn::Div(hn::LoadN(kFloats, x + index, count - index), scale);
    hn::StoreN(code.encode(steps), kBytes, y + index, count - index);
  }
}

}  // namespace rlx::cpu::HWY_NAMESPACE::integer_dynamic
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rlx::cpu::integer {

Quantization quantizeDynamically(const Context& context, const float* x, int64_t count,
                                 uint8_t* y) {
  constexpr int64_t kMaxParts = 64;
  constexpr int64_t kPartElements = 16384;
  const int64_t wanted = std::min<int64_t>(context.workerCount(), count / kPartElements);
  const Split parts{count, kScratchAlignment, std::clamp<int64_t>(wanted, 1, kMaxParts)};
  std::array<std::array<float, 2>, kMaxParts> reaches;
  parallelFor(context, parts.parts, [&](int64_t part, int /*worker*/) {
    reaches[part] = RLX_FOR_ISA(context.isa, integer_dynamic::reachOf)(x + parts[part].begin,
                                                                       parts[part].size());
  });
  float below = 0;
  float above = 0;
  for (int64_t part = 0; part < parts.parts; ++part) {
    if (!std::isfinite(reaches[part][0] + reaches[part][1])) {
      std::fill_n(y, count, 0);
      return {.scale = std::numeric_limits<float>::quiet_NaN()};
    }
    below = std::max(below, reaches[part][0]);
    above = std::max(above, reaches[part][1]);
  }
  Quantization quantization;
  if (above + below > 0) {
    quantization.scale = (above + below) / UINT8_MAX;
    const float zero = std::fmin(std::nearbyint(below / quantization.scale), UINT8_MAX);
    quantization.zero = static_cast<int32_t>(zero);
  }
  parallelFor(context, parts.parts, [&](int64_t part, int /*worker*/) {
    const IndexRange range = parts[part];
    RLX_FOR_ISA(context.isa, integer_dynamic::encode)(x + range.begin, range.size(), quantization,
                                                      y + range.begin);
  });
  return quantization;
}

}  // namespace rlx::cpu::integer
#endif
