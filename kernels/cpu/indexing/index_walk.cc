#include "kernels/cpu/indexing/index_walk.h"

#include "kernels/cpu/elementwise/axes.h"

namespace rlx::cpu {
namespace {

constexpr int64_t kBatch = 256;

class Indices {
 public:
  Indices(const void* data, ElementType type) : data_(data), isWide_(type == ElementType::Int64) {}

  int64_t operator[](int64_t place) const {
    return isWide_ ? static_cast<const int64_t*>(data_)[place]
                   : static_cast<const int32_t*>(data_)[place];
  }
  /// The clamp keeps accesses inside even if the indices were overwritten after their check.
  int64_t wrapped(int64_t place, int64_t bound) const {
    const int64_t index = (*this)[place];
    return static_cast<int64_t>(std::min<uint64_t>(index < 0 ? index + bound : index, bound - 1));
  }

 private:
  const void* data_;
  bool isWide_;
};

bool isOutside(int64_t index, int64_t bound) {
  return index < -bound || index >= bound;
}

}  // namespace

IndexFault checkIndices(const SliceIndexing& shape, const void* indices) {
  const Indices list(indices, shape.indexType);
  const int64_t tuples = shape.positions * (shape.isBatched ? shape.outer : 1);
  for (int64_t tuple = 0; tuple < tuples; ++tuple) {
    for (int axis = 0; axis < shape.depth; ++axis) {
      const int64_t index = list[tuple * shape.depth + axis];
      if (isOutside(index, shape.bounds[axis])) return BadIndex{index, shape.bounds[axis]};
    }
  }
  return {};
}

IndexFault checkIndices(const ElementIndexing& shape, const void* indices) {
  const Indices list(indices, shape.indexType);
  if (elementCount(shape.rank, shape.extents) == 0) return {};
  AxisArray distinct = shape.extents;
  for (int axis = 0; axis < shape.rank; ++axis) {
    if (shape.indexStrides[axis] == 0) distinct[axis] = 1;
  }
  const int last = shape.rank - 1;
  AxisCounter row(last, distinct, 0);
  for (int64_t rows = elementCount(last, distinct); rows > 0; --rows, row.advance()) {
    const int64_t start = row.offset(shape.indexStrides);
    for (int64_t column = 0; column < distinct[last]; ++column) {
      const int64_t index = list[start + column * shape.indexStrides[last]];
      if (isOutside(index, shape.bound)) return BadIndex{index, shape.bound};
    }
  }
  return {};
}

void walkSlices(const SliceIndexing& shape, const void* indices, Interval outer, Interval positions,
                RunTransfer transfer) {
  const Indices list(indices, shape.indexType);
  const int64_t outerStride = elementCount(shape.depth, shape.bounds) * shape.inner;
  std::array<int64_t, kBatch> offsets;
  for (int64_t first = positions.begin; first < positions.end; first += kBatch) {
    const std::span batch(offsets.data(), std::min(kBatch, positions.end - first));
    for (int64_t part = outer.begin; part < outer.end; ++part) {
      if (shape.isBatched || part == outer.begin) {
        int64_t place = ((shape.isBatched ? part * shape.positions : 0) + first) * shape.depth;
        for (int64_t& offset : batch) {
          int64_t slice = 0;
          for (int axis = 0; axis < shape.depth; ++axis) {
            slice = slice * shape.bounds[axis] + list.wrapped(place++, shape.bounds[axis]);
          }
          offset = slice * shape.inner;
        }
      }
      transfer({batch, part * outerStride, (part * shape.positions + first) * shape.inner,
                shape.inner, shape.inner});
    }
  }
}

void walkElements(const ElementIndexing& shape, const void* indices, Interval elements,
                  RunTransfer transfer) {
  if (elements.begin == elements.end) return;
  const Indices list(indices, shape.indexType);
  const int last = shape.rank - 1;
  const int64_t axisStride = shape.indexedStrides[shape.axis];
  AxisArray otherStrides = shape.indexedStrides;
  otherStrides[shape.axis] = 0;
  // Exporters broadcast the indices along the last axis to pick whole rows.
  const bool picksRows =
      shape.indexStrides[last] == 0 && otherStrides[last] == 1 && shape.elementStrides[last] == 1;

  std::array<int64_t, kBatch> offsets;
  AxisCounter counter(shape.rank, shape.extents, elements.begin);
  for (int64_t left = elements.end - elements.begin; left > 0;) {
    int64_t count = std::min(left, shape.extents[last] - counter.index(last));
    if (!picksRows) count = std::min(count, kBatch);
    const std::span batch(offsets.data(), picksRows ? 1 : count);
    const int64_t start = counter.offset(shape.indexStrides);
    for (int64_t column = 0; column < std::ssize(batch); ++column) {
      const int64_t index = list.wrapped(start + column * shape.indexStrides[last], shape.bound);
      batch[column] = index * axisStride + column * otherStrides[last];
    }
    transfer({batch, counter.offset(otherStrides), counter.offset(shape.elementStrides),
              shape.elementStrides[last], picksRows ? count : 1});
    counter.advance(count);
    left -= count;
  }
}

}  // namespace rlx::cpu
