// Checks indices and turns them into offsets, so that the loops which move data know neither the
// type of the indices nor their depth.
#pragma once

#include <cstddef>
#include <span>

#include "kernels/cpu/indexing/indices.h"

namespace rlx::cpu {

/// Pairs of places, in elements: the n-th is `base + offsets[n]` in the indexed tensor, and
/// `first + n * step` in the other. A run of `length` elements starts at each.
struct IndexedRuns {
  std::span<const int64_t> offsets;
  int64_t base;
  int64_t first;
  int64_t step;
  int64_t length;
};

/// Moves or combines the runs, from `source` to `target`.
using RunMover = void (*)(const IndexedRuns& runs, const std::byte* source, std::byte* target);

struct RunTransfer {
  RunMover mover;
  const void* source;
  void* target;

  void operator()(const IndexedRuns& runs) const {
    mover(runs, static_cast<const std::byte*>(source), static_cast<std::byte*>(target));
  }
};

IndexFault checkIndices(const SliceIndexing& shape, const void* indices);
IndexFault checkIndices(const ElementIndexing& shape, const void* indices);

/// A half-open range.
struct Interval {
  int64_t begin;
  int64_t end;
};

/// Transfers slices for checked indices. Those of one `outer` go in the order of their positions.
void walkSlices(const SliceIndexing& shape, const void* indices, Interval outer, Interval positions,
                RunTransfer transfer);

/// Transfers elements for checked indices, in row-major order.
void walkElements(const ElementIndexing& shape, const void* indices, Interval elements,
                  RunTransfer transfer);

}  // namespace rlx::cpu
