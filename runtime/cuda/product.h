#pragma once

#include <limits>

#include "kernels/cuda/dense.h"
#include "runtime/device/device.h"
#include "runtime/execution/thunk.h"
#include "schemas/dense_generated.h"

namespace rlx::runtime {

/// The operands of a matmul or a convolution, and what becomes of its sums.
struct ProductOperands {
  BoundOperand x;
  BoundOperand weights;
  BoundOperand y;
  Address bias;
  BoundOperand residual;  ///< Its address is unset where there is none.
  float lowest = -std::numeric_limits<float>::infinity();
  float highest = std::numeric_limits<float>::infinity();

  /// Requires the epilogue, which may be null, to suit y.
  void bindEpilogue(const fb::Epilogue* fields, Binder& binder);

  bool hasBias() const { return bias.slot != nullptr; }
  bool hasResidual() const { return residual.address.slot != nullptr; }
  bool rectifies() const { return lowest == 0 && highest > std::numeric_limits<float>::max(); }
  bool clamps() const {
    return lowest >= std::numeric_limits<float>::lowest() ||
           highest <= std::numeric_limits<float>::max();
  }

  /// For this run.
  cuda::Epilogue epilogue() const {
    return {bias.getOrNull(), residual.address.getOrNull(),
            hasResidual() ? residual.rowStride() : 0, lowest, highest};
  }
  /// Requires y to have evenly spaced rows.
  cuda::Matrix matrix() const {
    const AxisShape rows = y.around(y.rank - 1);
    return {rows.outer, rows.axis, y.rowStride()};
  }
};

/// The largest power of two, up to `most`, that divides a number of bytes or an address.
inline uint32_t alignmentOf(uint64_t bytes, uint32_t most) {
  const uint64_t bits = bytes | most;
  return static_cast<uint32_t>(bits & (~bits + 1));
}
inline uint32_t alignmentOf(const void* address, uint32_t most) {
  return alignmentOf(reinterpret_cast<uintptr_t>(address), most);
}

}  // namespace rlx::runtime
