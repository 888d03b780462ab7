#pragma once

#include "compiler/ir/ops/elementwise.h"

namespace rlx::compiler {

/// A float narrower than float32 as float32, so that a formula of several steps rounds only once.
/// Any other value stays as it is.
inline Value widenedFloat(Builder& b, Value x) {
  return isFloat(x.element()) ? cast(b, x, computeTypeOf(x.element())) : x;
}

}  // namespace rlx::compiler
