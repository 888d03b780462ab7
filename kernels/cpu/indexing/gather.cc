#include "kernels/cpu/indexing/gather.h"

#include <cstring>

#include "kernels/cpu/elementwise/axes.h"
#include "kernels/cpu/indexing/index_walk.h"

namespace rlx::cpu {
namespace {

constexpr int64_t kTaskBytes = int64_t{128} * 1024;
/// What finding one slice costs, as bytes copied in that time.
constexpr int64_t kLookUpBytes = 16;

template <int64_t kSize>
void readRuns(const IndexedRuns& runs, const std::byte* source, std::byte* target) {
  const std::byte* from = source + runs.base * kSize;
  const int64_t step = runs.step * kSize;
  const int64_t bytes = runs.length * kSize;
  int64_t place = runs.first * kSize;
  for (const int64_t offset : runs.offsets) {
    if (bytes == kSize) {
      std::memcpy(target + place, from + offset * kSize, kSize);
    } else {
      std::memcpy(target + place, from + offset * kSize, bytes);
    }
    place += step;
  }
}

RunMover readerOf(ElementType element) {
  switch (elementSize(element)) {
    case 1: return readRuns<1>;
    case 2: return readRuns<2>;
    case 4: return readRuns<4>;
    default: return readRuns<8>;
  }
}

Interval partOf(int64_t total, int64_t size, int64_t number) {
  return {number * size, std::min(total, (number + 1) * size)};
}

}  // namespace

IndexFault gatherSlices(const Context& context, const SliceIndexing& shape, const void* indexed,
                        const void* indices, void* slices) {
  if (const IndexFault fault = checkIndices(shape, indices)) return fault;
  if (shape.outer == 0 || shape.positions == 0 || shape.inner == 0) return {};
  const RunTransfer transfer{readerOf(shape.element), indexed, slices};
  const int64_t sliceCost = shape.inner * elementSize(shape.element) + kLookUpBytes;
  if (shape.outer * shape.positions <= kTaskBytes / sliceCost) {
    walkSlices(shape, indices, {0, shape.outer}, {0, shape.positions}, transfer);
    return {};
  }
  const int64_t positions = std::min(shape.positions, divideRoundingUp(kTaskBytes, sliceCost));
  const int64_t outer = divideRoundingUp(kTaskBytes, positions * sliceCost);
  const int64_t across = divideRoundingUp(shape.positions, positions);
  parallelFor(context, divideRoundingUp(shape.outer, outer) * across, [&](int64_t task, int) {
    walkSlices(shape, indices, partOf(shape.outer, outer, task / across),
               partOf(shape.positions, positions, task % across), transfer);
  });
  return {};
}

IndexFault gatherElements(const Context& context, const ElementIndexing& shape, const void* indexed,
                          const void* indices, void* elements) {
  if (const IndexFault fault = checkIndices(shape, indices)) return fault;
  constexpr int64_t kTaskElements = kTaskBytes / kLookUpBytes;
  const int64_t count = elementCount(shape.rank, shape.extents);
  parallelFor(context, divideRoundingUp(count, kTaskElements), [&](int64_t task, int) {
    walkElements(shape, indices, partOf(count, kTaskElements, task),
                 {readerOf(shape.element), indexed, elements});
  });
  return {};
}

}  // namespace rlx::cpu
