#include "kernels/cpu/reduction/line_map.h"

#include <algorithm>
#include <cstring>

#include "kernels/cpu/elementwise/convert.h"
#include "kernels/cpu/reduction/common.h"

namespace rlx::cpu {
namespace {

/// An extent below this leaves most of a vector empty.
constexpr int64_t kFewLanes = 8;
constexpr int64_t kLongestGathered = 64;
constexpr int64_t kGatheredLines = 64;
/// A tile of this many elements stays in the second-level cache between passes.
constexpr int64_t kTileElements = 32768;
/// A tile is never narrower, so that each of its rows is a run of cache lines worth prefetching.
constexpr int64_t kFewestColumns = 128;
/// The width of a tile that is streamed from memory in every pass.
constexpr int64_t kStreamedColumns = 512;

/// Copies `counts` elements between two arrays with the given strides.
template <int kSize>
void copyStrided(const std::byte* source, AxisShape sourceStrides, std::byte* target,
                 AxisShape targetStrides, AxisShape counts) {
  for (int64_t row = 0; row < counts.axis; ++row) {
    for (int64_t column = 0; column < counts.inner; ++column) {
      const std::byte* from = source + (row * sourceStrides.axis + column) * kSize;
      std::byte* to = target + (row * targetStrides.axis + column) * kSize;
#pragma GCC unroll 4
      for (int64_t slab = 0; slab < counts.outer; ++slab) {
        std::memcpy(to + slab * targetStrides.outer * kSize,
                    from + slab * sourceStrides.outer * kSize, kSize);
      }
    }
  }
}

}  // namespace

LineMap::LineMap(LineKernels kernels, ElementType type, AxisShape shape)
    : kernels_(kernels), type_(type), compute_(computeTypeOf(type)), shape_(shape) {
  const int64_t slabElements = shape.axis * shape.inner;
  if (slabElements == 0 || shape.outer == 0) {
    shape_.outer = 0;
    return;
  }
  if (type != compute_) widenedSlabs_ = evenPart(shape.outer, 2 * kTaskElements / slabElements);
  slabsPerTask_ = evenPart(shape.outer, kernels.taskElements / slabElements);

  const bool isNarrow = shape.inner == 1
                            ? shape.axis < kFewLanes
                            : shape.inner < kFewLanes && shape.axis <= kLongestGathered;
  if (isNarrow && kernels.columns != nullptr && shape.outer >= kFewLanes) {
    layout_ = Layout::Gathered;
    slabsPerTile_ = kGatheredLines;
    tileBytes_ = alignedBytes(slabsPerTile_ * slabElements, elementSize(compute_));
  } else if (shape.inner > 1) {
    layout_ = Layout::Columns;
    const bool fitsCache = kernels.usesWork && shape.axis * kFewestColumns <= 2 * kTileElements;
    const int64_t most = fitsCache ? std::clamp(kTileElements / shape.axis & -kMostLanes,
                                                kFewestColumns, ColumnTile::kMostWidth)
                                   : kStreamedColumns;
    width_ = evenPart(shape.inner, most, kMostLanes);
    if (width_ < shape.inner) {
      slabsPerTask_ = 1;
      // Rows a power of two apart evict each other, so a strip is worked on in a dense copy.
      if (fitsCache) tileBytes_ = alignedBytes(shape.axis * width_, elementSize(compute_));
    }
  }
}

int64_t LineMap::scratchBytes(int workers) const {
  return workers * tileBytes_ +
         alignedBytes(widenedSlabs_ * shape_.axis * shape_.inner, elementSize(compute_));
}

void LineMap::run(const Context& context, const void* x, void* y, const void* options) const {
  if (widenedSlabs_ == 0) return runSlabs(context, x, y, shape_.outer, options);
  const int64_t slabElements = shape_.axis * shape_.inner;
  std::byte* widened = context.scratch + context.workerCount() * tileBytes_;
  for (int64_t slab = 0; slab < shape_.outer && !context.mustStop(); slab += widenedSlabs_) {
    const int64_t slabs = std::min(widenedSlabs_, shape_.outer - slab);
    const int64_t start = slab * slabElements;
    convert(context.isa, type_, advance(x, start, type_), compute_, widened, slabs * slabElements);
    runSlabs(context, widened, widened, slabs, options);
    convert(context.isa, compute_, widened, type_, advance(y, start, type_), slabs * slabElements);
  }
}

void LineMap::runSlabs(const Context& context, const void* x, void* y, int64_t outer,
                       const void* options) const {
  if (outer == 0) return;
  switch (layout_) {
    case Layout::Rows: return runRows(context, x, y, outer, options);
    case Layout::Columns: return runColumns(context, x, y, outer, options);
    case Layout::Gathered: return runGathered(context, x, y, outer, options);
  }
}

void LineMap::runRows(const Context& context, const void* x, void* y, int64_t outer,
                      const void* options) const {
  // One thread needs tasks only as places to stop at.
  constexpr int64_t kTasksWithoutStop = 256;
  if (outer <= slabsPerTask_ * (context.workers == nullptr ? kTasksWithoutStop : 1)) {
    return kernels_.rows({x, y, outer, shape_.axis}, options);
  }
  parallelFor(context, divideRoundingUp(outer, slabsPerTask_), [&](int64_t task, int /*worker*/) {
    const int64_t row = task * slabsPerTask_;
    kernels_.rows({.x = advance(x, row * shape_.axis, compute_),
                   .y = advance(y, row * shape_.axis, compute_),
                   .rows = std::min(slabsPerTask_, outer - row),
                   .length = shape_.axis},
                  options);
  });
}

void LineMap::runColumns(const Context& context, const void* x, void* y, int64_t outer,
                         const void* options) const {
  const int64_t strips = divideRoundingUp(shape_.inner, width_);
  const auto runTask = [&](int64_t task, int worker) {
    const int64_t column = task % strips * width_;
    const int64_t first = task / strips * slabsPerTask_;
    for (int64_t slab = first; slab < std::min(outer, first + slabsPerTask_); ++slab) {
      const int64_t start = slab * shape_.axis * shape_.inner + column;
      void* target = advance(y, start, compute_);
      kernels_.columns({.x = advance(x, start, compute_),
                        .y = target,
                        .width = std::min(width_, shape_.inner - column),
                        .length = shape_.axis,
                        .stride = shape_.inner,
                        .work = tileBytes_ > 0 ? context.scratch + worker * tileBytes_ : target,
                        .workStride = tileBytes_ > 0 ? width_ : shape_.inner,
                        .ahead = tileBytes_ > 0 && column + width_ < shape_.inner ? width_ : 0},
                       options);
    }
  };
  const bool isSmall = outer * shape_.axis * shape_.inner <= kernels_.taskElements;
  parallelFor(isSmall ? Context{} : context, divideRoundingUp(outer, slabsPerTask_) * strips,
              runTask);
}

void LineMap::runGathered(const Context& context, const void* x, void* y, int64_t outer,
                          const void* options) const {
  const auto copy = elementSize(compute_) == 4 ? copyStrided<4> : copyStrided<8>;
  const AxisShape tensorStrides{.outer = shape_.axis * shape_.inner, .axis = shape_.inner};
  parallelFor(context, divideRoundingUp(outer, slabsPerTask_), [&](int64_t task, int worker) {
    std::byte* tile = context.scratch + worker * tileBytes_;
    const int64_t end = std::min(outer, (task + 1) * slabsPerTask_);
    for (int64_t slab = task * slabsPerTask_; slab < end; slab += slabsPerTile_) {
      const AxisShape counts{std::min(slabsPerTile_, end - slab), shape_.axis, shape_.inner};
      const int64_t width = counts.outer * counts.inner;
      const AxisShape tileStrides{.outer = shape_.inner, .axis = width};
      const int64_t start = slab * tensorStrides.outer;
      copy(advance(x, start, compute_), tensorStrides, tile, tileStrides, counts);
      kernels_.columns({.x = tile,
                        .y = tile,
                        .width = width,
                        .length = shape_.axis,
                        .stride = width,
                        .work = tile,
                        .workStride = width},
                       options);
      copy(tile, tileStrides, advance(y, start, compute_), tensorStrides, counts);
    }
  });
}

}  // namespace rlx::cpu
