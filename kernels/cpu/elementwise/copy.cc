#include "kernels/cpu/elementwise/copy.h"

#include <algorithm>

#include "kernels/cpu/elementwise/axes.h"

namespace rlx::cpu {
namespace {

constexpr int64_t kTaskBytes = int64_t{128} * 1024;
/// A transposed tile of this many elements a side uses each cache line fully while it is in L1.
constexpr int64_t kTransposedSide = 64;

}  // namespace

StridedCopy::StridedCopy(const CopyShape& shape, Isa isa) {
  AxisArray extents = shape.extents;
  std::array strides = {shape.sourceStrides, shape.targetStrides};
  const int rank = simplifyAxes(shape.rank, extents, strides);
  if (extents[0] == 0) return;
  const auto& [source, target] = strides;

  const int transposedAxis = findTransposedAxis(rank, source);
  if (rank > 1) {
    const int rowAxis = transposedAxis >= 0 ? transposedAxis : chooseRowAxis(rank, extents);
    moveAxis(rowAxis, rank - 2, extents, strides);
    plane_.rows = extents[rank - 2];
    plane_.sourceRowStride = source[rank - 2];
    plane_.targetRowStride = target[rank - 2];
  }
  plane_.columns = extents[rank - 1];
  plane_.sourceColumnStride = source[rank - 1];
  plane_.targetColumnStride = target[rank - 1];
  copier_ = choosePlaneCopier(plane_, shape.elementSize, isa);
  outer_ = {std::max(rank - 2, 0), extents, source, target, shape.elementSize};

  const int64_t taskElements = kTaskBytes / shape.elementSize;
  const int64_t tileElements =
      transposedAxis >= 0 ? kTransposedSide * kTransposedSide : taskElements;
  const int64_t leastRows = transposedAxis >= 0 ? std::min(plane_.rows, kTransposedSide) : 1;
  tileColumns_ = std::min(plane_.columns, roundUp(tileElements / leastRows, kTransposedSide));
  tileRows_ =
      std::min(plane_.rows, roundUp(divideRoundingUp(tileElements, tileColumns_), leastRows));
  tilesPerTask_ = divideRoundingUp(taskElements, tileRows_ * tileColumns_);
  const int64_t tiles = tileCount();
  tasks_ = tiles == 1 ? 0 : divideRoundingUp(tiles, tilesPerTask_);
}

int64_t StridedCopy::tileCount() const {
  return elementCount(outer_.rank, outer_.extents) * divideRoundingUp(plane_.rows, tileRows_) *
         divideRoundingUp(plane_.columns, tileColumns_);
}

void StridedCopy::runTiles(const Context& context, const std::byte* source,
                           std::byte* target) const {
  const int64_t tiles = tileCount();
  parallelFor(context, tasks_, [&](int64_t task, int) {
    const int64_t first = task * tilesPerTask_;
    TileCursor cursor(outer_.rank, outer_.extents, {plane_.rows, plane_.columns},
                      {tileRows_, tileColumns_}, first);
    CopyPlane tile = plane_;
    for (int64_t left = std::min(tilesPerTask_, tiles - first); left > 0; --left) {
      tile.rows = cursor.size().rows;
      tile.columns = cursor.size().columns;
      const int64_t from =
          cursor.offset(outer_.sourceStrides, tile.sourceRowStride, tile.sourceColumnStride);
      const int64_t to =
          cursor.offset(outer_.targetStrides, tile.targetRowStride, tile.targetColumnStride);
      copier_(tile, source + from * outer_.elementSize, target + to * outer_.elementSize);
      cursor.advance();
    }
  });
}

}  // namespace rlx::cpu
