// Random fills and Sample, on the draws that the CPU's kernels use.
#pragma once

#include "kernels/cuda/context.h"
#include "kernels/sampled_rows.h"

namespace rlx::cuda {

/// What changes from run to run lies in device memory, so that a replayed graph draws anew.
struct RandomStream {
  const uint64_t* sessionSeed;
  uint64_t* executions;  ///< Each function here adds one.
  uint64_t nodeSeed;
  uint32_t number;
};

/// For float32 and float64, as kernels/cpu/random/fill.h.
void fillRandom(const Context& context, RandomStream stream, bool normal, ElementType type, void* y,
                int64_t length);

struct SampleShape {
  int64_t rows = 1;
  int64_t vocabulary = 1;  ///< Under 2^31.
  int64_t draws = 1;
};

struct SampleOperands {
  ElementType type;  ///< A float of 16 bits or more.
  const void* logits;
  const float* temperature;
  const int64_t* topK;
  const float* topP;
  int64_t* tokens;
  bool hasRowTemperatures = false;
  const float* minP = nullptr;  ///< It may be null.
  SampledRows rows;
};

int64_t sampleScratchBytes(SampleShape shape);
/// As kernels/cpu/random/sample.h. Weights are summed in fixed point, so in any order alike.
void sample(const Context& context, RandomStream stream, SampleShape shape,
            SampleOperands operands);

}  // namespace rlx::cuda
