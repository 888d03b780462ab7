#pragma once

#include <cstdint>

#include "kernels/cpu/context.h"
#include "kernels/element_type.h"

namespace rlx::cpu {

/// `bins` is positive, and the bounds are finite with min <= max.
struct HistogramOptions {
  int64_t bins = 1;
  double min = 0;
  double max = 0;
};

int64_t histogramScratchBytes(int64_t bins, int workers);

/// counts[b] = how many elements lie from edge b up to edge b + 1, which only the last bin
/// includes. As in `numpy.histogram`, the edges are evenly spaced and then rounded to a float x's
/// own type, and equal bounds are moved apart by a half each.
void histogram(const Context& context, HistogramOptions options, ElementType type, const void* x,
               int64_t length, int64_t* counts);

}  // namespace rlx::cpu
