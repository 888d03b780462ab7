// The commonest recurrence, with its carry held in registers.
#pragma once

#include <optional>

#include "kernels/cpu/context.h"
#include "kernels/program.h"

namespace rlx::cpu {

/// The inputs that play a and b in a program whose every output is a * h + b, h being input 0.
struct LinearInputs {
  int factor;
  int term;
};

std::optional<LinearInputs> matchLinearRecurrence(const Program& program, int carries);

/// h[i] = factors[t][i] * h[i] + terms[t][i], rounded twice, then stacked[t][i] = h[i], for each
/// trip t. Strides are in elements, from one trip to the next.
struct LinearRecurrence {
  /// Wider ones gain nothing: they wait for memory, not for the carry.
  static constexpr int64_t kMostLanes = 32;

  int64_t lanes;
  int64_t trips;
  float* carry;
  const float* factors;
  int64_t factorStride;
  const float* terms;
  int64_t termStride;
  float* stacked;
  int64_t stackedStride;
};

void runLinearRecurrence(Isa isa, const LinearRecurrence& recurrence);

}  // namespace rlx::cpu
