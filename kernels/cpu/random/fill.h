#pragma once

#include <cstdint>

#include "kernels/cpu/context.h"
#include "kernels/element_type.h"
#include "kernels/philox.h"

namespace rlx::cpu {

/// Fills y, of float32 or float64, with draws that are uniform in [0, 1). The four words of the
/// source's element e give y[4e] to y[4e + 3] by unitFloat, or y[2e] and y[2e + 1] by unitDouble.
void fillUniform(const Context& context, RandomSource source, ElementType type, void* y,
                 int64_t length);

/// The same for the standard normal distribution. Each pair (u, v) of uniform draws becomes
/// sqrt(-2 log(1 - u)) times the cosine and then the sine of 2 pi v.
void fillNormal(const Context& context, RandomSource source, ElementType type, void* y,
                int64_t length);

}  // namespace rlx::cpu
