// What a device's hand-written kernels take. The compiler places thunks by it, and they require it.
#pragma once

#include "kernels/shape.h"
#include "runtime/system/error.h"
#include "schemas/plan_generated.h"

namespace rlx::runtime {

inline constexpr int64_t kDeepestDeviceHead = 256;

/// `type` is that of the thunk's first operand. A kind that isn't named takes what the CPU's does.
inline bool deviceTakes(fb::ThunkKind kind, ElementType type) {
  using enum ElementType;
  using Kind = fb::ThunkKind;
  const bool isSingleOrHalf = type == Float32 || type == Float16 || type == Bfloat16;
  const bool isDeviceFloat = isSingleOrHalf || type == Float64;
  const bool isNumber = isDeviceFloat || type == Int32 || type == Int64 || type == Uint8;
  switch (kind) {
    case Kind::Attention:
    case Kind::BlockedMatMul: return isSingleOrHalf;
    case Kind::Convolution:
    case Kind::Pool:
    case Kind::Softmax:
    case Kind::Norm:
    case Kind::Sample: return isDeviceFloat;
    case Kind::MatMul: return isDeviceFloat || type == computeTypeOf(type);
    case Kind::Cumulative: return isNumber;
    case Kind::Reduce:
    case Kind::Histogram: return isNumber || type == Bool;
    default: return true;
  }
}

inline void requireDeviceType(fb::ThunkKind kind, ElementType type) {
  require(deviceTakes(kind, type), "a type that the device's kernel takes");
}

}  // namespace rlx::runtime
