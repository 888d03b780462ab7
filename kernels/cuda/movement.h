// Kernels that move elements: copies, gathers and scatters.
#pragma once

#include "kernels/cpu/indexing/indices.h"
#include "kernels/cuda/context.h"
#include "kernels/scatter_mode.h"

namespace rlx::cuda {

/// With axes as cpu::simplifyAxes leaves them for the target. Strides count elements.
struct CopyShape {
  int rank = 1;
  AxisArray extents{};
  AxisArray sourceStrides{};
  AxisArray targetStrides{};
  int elementSize = 1;
};

/// The two must not overlap.
void copy(const Context& context, CopyShape shape, const void* source, void* target);
/// Writes bytes of the host's, which travel as kernel parameters and so are frozen in a graph.
void store(const Context& context, const void* source, int64_t bytes, void* target);
void iota(const Context& context, int64_t* target, int64_t length);

/// Either way in which indices address a tensor.
struct Indexing {
  bool byTuples = false;
  cpu::SliceIndexing slices;
  cpu::ElementIndexing elements;
};

/// An index that is out of range is reported, and its elements are skipped.
void gather(const Context& context, Indexing indexing, const void* data, const void* indices,
            void* result);

/// `dataElements` is the span of the data, which is dense.
int64_t scatterScratchBytes(const Indexing& indexing, ScatterMode mode, int64_t dataElements);
/// Of several replacements of one element the last wins. Arithmetic on one element is done in any
/// order. `canScatter(mode, element)` must hold.
void scatter(const Context& context, const Indexing& indexing, ScatterMode mode,
             const void* indices, const void* updates, void* data);

}  // namespace rlx::cuda
