#pragma once

#include <cstdint>
#include <limits>

#include "kernels/cpu/context.h"
#include "kernels/cpu/random/weights.h"
#include "kernels/element_type.h"
#include "kernels/sampled_rows.h"

namespace rlx::cpu {

struct SampleOptions {
  float temperature = 1;  ///< Unless it is positive, the first greatest logit is taken.
  int64_t topK = 0;       ///< Off unless it is positive.
  float topP = 1;         ///< Off unless it is under 1.
  float minP = 0;         ///< Off unless it is positive.
  const float* rowTemperatures = nullptr;  ///< If it isn't null, they replace `temperature`.
  SampledRows rows;
};

struct SampleShape {
  int64_t rows = 1;
  int64_t vocabulary = 1;
  int64_t draws = 1;  ///< From each row.
};

/// Draws tokens from rows of logits of any float type, as docs/rlx-operators.md defines Sample, in
/// float32 and with no sort. A draw takes its number from SampledRows, and inverts the CDF in the
/// order of the tokens.
class Sample {
 public:
  static constexpr int64_t kLargestVocabulary = std::numeric_limits<int32_t>::max();

  Sample(Isa isa, ElementType type, SampleShape shape);

  int64_t scratchBytes(int workers) const;
  /// Writes tokens[r, d]. Returns false if a row holds nothing but -inf and NaN.
  [[nodiscard]] bool run(const Context& context, SampleOptions options, RandomSource source,
                         const void* logits, int64_t* tokens) const;

 private:
  /// A worker's scratch. Each array has room for a row.
  struct Arrays {
    float* widened;
    float* weights;
    float* spare;
    uint32_t* positions;
    double* sums;
  };

  Arrays arraysOf(const Context& context, int worker) const;
  bool sampleRow(Isa isa, SampleOptions options, RandomSource source, const float* logits,
                 int64_t row, int64_t* tokens, const Arrays& arrays) const;

  WeightKernels kernels_;
  ElementType type_;
  SampleShape shape_;
  int64_t arrayBytes_;
  int64_t rowsPerTask_;
};

}  // namespace rlx::cpu
