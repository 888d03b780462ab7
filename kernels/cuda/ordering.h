// Kernels that compare the elements of dense tensors. Each gives exactly what its namesake in
// kernels/cpu/ordering does, for the same types.
#pragma once

#include "kernels/cuda/context.h"

namespace rlx::cuda {

void argReduce(const Context& context, bool greatest, bool lastIndex, ElementType type,
               AxisShape shape, const void* x, int64_t* y);

struct TopKShape {
  ElementType type = ElementType::Float32;
  AxisShape lines;  ///< The axis is shorter than 2^31.
  int64_t k = 0;
  bool descending = false;
};

int64_t topKScratchBytes(const TopKShape& shape);
/// A small k is filtered out of chunks of a line; otherwise whole lines are sorted.
void topK(const Context& context, const TopKShape& shape, const void* x, void* values,
          int64_t* indices);

struct HistogramBins {
  int64_t count = 1;
  double min = 0;
  double max = 0;
};

/// For floats of 16 bits or more, int32, int64, uint8 and bool.
void histogram(const Context& context, HistogramBins bins, ElementType type, const void* x,
               int64_t length, int64_t* counts);

}  // namespace rlx::cuda
