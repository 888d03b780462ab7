// What callers see of a plan's outputs, where that differs from what is stored.
#pragma once

#include "kernels/complex_types.h"
#include "schemas/plan_generated.h"

namespace rlx::runtime {

/// The value of a complex output has one more axis than callers see, for the two parts.
inline ElementType outputType(const fb::Output& output) {
  const auto stored = static_cast<ElementType>(output.value()->elementType());
  const bool hasParts = output.value()->shape()->size() == output.dimensions()->size() + 1;
  return hasParts ? complexTypeOf(stored) : stored;
}

}  // namespace rlx::runtime
