#pragma once

#include <cstdint>

#include "kernels/cpu/context.h"
#include "kernels/element_type.h"
#include "kernels/reduction_kinds.h"
#include "kernels/shape.h"

namespace rlx::cpu {

/// y[o, i] = the reduction over a of x[o, a, i], carried out in the compute type. An empty axis
/// gives the identity. A long axis is cut into fixed blocks whose results are reduced in turn, so
/// threads can share it and a sum's error grows with the logarithm of its length.
class Reduce {
 public:
  /// `resultType` is `type` or its compute type.
  Reduce(Reduction reduction, ElementType type, ElementType resultType, AxisShape shape)
      : reduction_(reduction), type_(type), resultType_(resultType), shape_(shape) {}

  int64_t scratchBytes(int workers) const;

  /// y must not overlap x.
  void run(const Context& context, const void* x, void* y) const;

 private:
  Reduction reduction_;
  ElementType type_;
  ElementType resultType_;
  AxisShape shape_;
};

}  // namespace rlx::cpu
