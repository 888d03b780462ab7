#include "kernels/cpu/indexing/scatter.h"

#include <cmath>
#include <cstring>

#include "kernels/cpu/elementwise/axes.h"
#include "kernels/cpu/indexing/index_walk.h"

namespace rlx::cpu {
namespace {
using enum ScatterMode;

template <ScatterMode kMode, typename T>
T combine(T old, T update) {
  if constexpr (kMode == Add) return old + update;
  if constexpr (kMode == Multiply) return old * update;
  if constexpr (kMode == Min) return old < update || std::isnan(old) ? old : update;
  if constexpr (kMode == Max) return old > update || std::isnan(old) ? old : update;
}

template <ScatterMode kMode, typename T>
void combineRun(const T* __restrict updates, T* __restrict elements, int64_t length) {
  // A fixed count lets the compiler use vectors, which the sums of graph networks are worth.
  constexpr int64_t kChunk = 8;
  int64_t at = 0;
  for (; kMode == Add && at + kChunk <= length; at += kChunk) {
    for (int64_t lane = 0; lane < kChunk; ++lane) elements[at + lane] += updates[at + lane];
  }
  for (; at < length; ++at) elements[at] = combine<kMode>(elements[at], updates[at]);
}

template <ScatterMode kMode, typename T>
void writeRuns(const IndexedRuns& runs, const std::byte* source, std::byte* target) {
  int64_t place = runs.first;
  for (const int64_t offset : runs.offsets) {
    const T* updates = reinterpret_cast<const T*>(source) + place;
    T* elements = reinterpret_cast<T*>(target) + runs.base + offset;
    if constexpr (kMode != Replace) {
      combineRun<kMode>(updates, elements, runs.length);
    } else if (runs.length == 1) {
      std::memcpy(elements, updates, sizeof(T));
    } else {
      std::memcpy(elements, updates, runs.length * sizeof(T));
    }
    place += runs.step;
  }
}

/// `Wrapping` is the unsigned form of a signed T.
template <typename T, typename Wrapping = T>
RunMover combinerOf(ScatterMode mode) {
  switch (mode) {
    case Add: return writeRuns<Add, Wrapping>;
    case Multiply: return writeRuns<Multiply, Wrapping>;
    case Min: return writeRuns<Min, T>;
    default: return writeRuns<Max, T>;
  }
}

RunMover writerOf(ScatterMode mode, ElementType element) {
  if (mode == Replace) {
    switch (elementSize(element)) {
      case 1: return writeRuns<Replace, uint8_t>;
      case 2: return writeRuns<Replace, uint16_t>;
      case 4: return writeRuns<Replace, uint32_t>;
      default: return writeRuns<Replace, uint64_t>;
    }
  }
  switch (element) {
    case ElementType::Float32: return combinerOf<float>(mode);
    case ElementType::Float64: return combinerOf<double>(mode);
    case ElementType::Int64: return combinerOf<int64_t, uint64_t>(mode);
    default: return combinerOf<uint64_t>(mode);
  }
}

}  // namespace

IndexFault scatterSlices(const SliceIndexing& shape, ScatterMode mode, const void* indices,
                         const void* slices, void* indexed) {
  if (const IndexFault fault = checkIndices(shape, indices)) return fault;
  if (shape.inner == 0) return {};
  walkSlices(shape, indices, {0, shape.outer}, {0, shape.positions},
             {writerOf(mode, shape.element), slices, indexed});
  return {};
}

IndexFault scatterElements(const ElementIndexing& shape, ScatterMode mode, const void* indices,
                           const void* elements, void* indexed) {
  if (const IndexFault fault = checkIndices(shape, indices)) return fault;
  walkElements(shape, indices, {0, elementCount(shape.rank, shape.extents)},
               {writerOf(mode, shape.element), elements, indexed});
  return {};
}

}  // namespace rlx::cpu
