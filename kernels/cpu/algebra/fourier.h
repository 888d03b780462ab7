#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cpu/context.h"
#include "kernels/element_type.h"

namespace rlx::cpu {

struct FourierProblem {
  ElementType type = ElementType::Float32;  ///< Float32 or float64.
  int64_t signals = 0;
  int64_t length = 0;
  int64_t bins = 0;  ///< At most the length.
  bool isReal = false;
  bool isInverse = false;
};

int64_t fourierScratchBytes(const FourierProblem& problem, int workerCount);

/// y[s, k] = the sum over j of x[s, j] exp(-2 pi i j k / length), with +2 pi for the inverse, which
/// is not scaled. Both are dense, with a last axis of the real and imaginary parts; a real x has
/// only the first. Time grows as length * log(length) for every length.
void fourier(const Context& context, const FourierProblem& problem, const std::byte* x,
             std::byte* y);

}  // namespace rlx::cpu
