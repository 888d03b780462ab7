// The vector passes of Sample, over one row. A weight is an unnormalized probability in [0, 1].
#pragma once

#include <cstdint>

#include "kernels/cpu/context.h"

namespace rlx::cpu {

/// How many weights share one entry of a table of running sums.
inline constexpr int64_t kWeightBlock = 128;

/// The floats by which `spare` must be longer than the row.
inline constexpr int64_t kSparePadding = 16;

struct WeightKernels {
  /// Ignores NaN, and gives -inf if nothing is left.
  float (*greatest)(const float* logits, int64_t length);

  /// weights[i] = exp((logits[i] - greatest) * inverseTemperature) for logits at or above `floor`,
  /// and 0 for the others and NaN. Returns their sum. `weights` may be `logits`.
  double (*weigh)(const float* logits, int64_t length, float greatest, float floor,
                  float inverseTemperature, float* weights);

  /// Zeroes all but the shortest prefix, by descending weight and then position, whose sum reaches
  /// `share` of `total`. The first of that order, whose weight must be 1, is always kept.
  void (*keepNucleus)(float* weights, int64_t length, double total, float share, float* spare);

  /// sums[b] = the sum of the weights up to the end of block b.
  void (*accumulate)(const float* weights, int64_t length, double* sums);
};

WeightKernels weightKernels(Isa isa);

}  // namespace rlx::cpu
