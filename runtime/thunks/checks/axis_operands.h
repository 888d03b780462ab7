// What the thunks that reduce, order or draw along an axis require of their operands, on every
// target. All of those are dense.
#pragma once

#include "kernels/reduction_kinds.h"
#include "kernels/sampled_rows.h"
#include "runtime/execution/thunk.h"
#include "schemas/plan_generated.h"

namespace rlx::runtime {

/// x as lines, and what a thunk makes of them.
struct LineOperands {
  BoundOperand x;
  BoundOperand y;
  AxisShape shape;
};

/// Each also checks the fields, so that a reduction may be cast to its enumeration.
LineOperands bindLines(const fb::Reduce& fields, Binder& binder);
LineOperands bindLines(const fb::Cumulative& fields, Binder& binder);
LineOperands bindLines(const fb::Softmax& fields, Binder& binder);
/// y is the int64 indices.
LineOperands bindLines(const fb::ArgReduce& fields, Binder& binder);

struct NormOperands : LineOperands {
  Address scale;  ///< Unset where there is none, as is the bias.
  Address bias;
};
NormOperands bindLines(const fb::Norm& fields, Binder& binder);

/// y is the values.
struct TopKOperands : LineOperands {
  Address indices;
  int64_t k = 0;
};
TopKOperands bindTopKOperands(const fb::TopK& fields, Binder& binder, int64_t longestAxis);

struct HistogramOperands {
  BoundOperand x;
  BoundOperand counts;
};
HistogramOperands bindHistogramOperands(const fb::Histogram& fields, Binder& binder);

BoundOperand bindDraws(const fb::Random& fields, Binder& binder);

struct SampleOperands {
  BoundOperand logits;
  Address temperature;
  Address topK;
  Address topP;
  Address tokens;
  int64_t rows = 0;
  int64_t vocabulary = 0;
  int64_t draws = 0;  ///< From each row.
  bool hasRowTemperatures = false;
  /// These may be unset.
  Address minP;
  Address rowNumbers;
  Address rowSeeds;
  Address step;

  SampledRows sampledRows(uint64_t nodeSeed) const {
    return {rowNumbers.getOrNull<int64_t>(), rowSeeds.getOrNull<int64_t>(),
            step.getOrNull<int64_t>(), nodeSeed};
  }
};
SampleOperands bindSampleOperands(const fb::Sample& fields, Binder& binder,
                                  int64_t largestVocabulary);

}  // namespace rlx::runtime
