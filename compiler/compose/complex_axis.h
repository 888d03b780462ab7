#pragma once

#include "compiler/error.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {

/// Requires `z` to hold complex numbers: floats with a last axis of 2, the real part first.
inline Value asComplex(Builder& b, Value z) {
  if (!isFloat(z.element()) || z.rank() == 0) {
    fail("complex numbers are floats with a last axis of 2, not {}", z.type().text());
  }
  b.require(isEqual(z.dim(-1), 2), "complex numbers have a last axis of 2, not {}", {z.dim(-1)});
  Shape shape = z.shape();
  shape.back() = 2;
  return reshape(b, z, shape);
}

}  // namespace rlx::compiler
