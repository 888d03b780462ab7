#include <cstring>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/movement.h"

namespace rlx::cuda {
namespace {

constexpr int kWidestElement = 16;

struct Offsets {
  Index source = 0;
  Index target = 0;
};

/// Of position `number` among the first `rank` axes.
__device__ Offsets offsetsOf(const CopyShape& shape, int rank, Index number) {
  Offsets offsets;
  for (int axis = rank - 1; axis >= 0; --axis) {
    const Index position = axis > 0 ? takeRemainder(number, shape.extents[axis]) : number;
    offsets.source += position * shape.sourceStrides[axis];
    offsets.target += position * shape.targetStrides[axis];
  }
  return offsets;
}

template <typename T>
__global__ void copyElements(const __grid_constant__ CopyShape shape, Index count, const T* source,
                             T* target) {
  if (threadNumber() >= count) return;
  const Offsets offsets = offsetsOf(shape, shape.rank, threadNumber());
  target[offsets.target] = source[offsets.source];
}

constexpr int kTileSide = kWarpThreads;

/// The source is dense along the last axis but one, and the target along the last. A tile turns in
/// shared memory, so that both are touched in whole sectors.
template <typename T>
__global__ void transposeTiles(const __grid_constant__ CopyShape shape, const T* source,
                               T* target) {
  __shared__ T tile[kTileSide][kTileSide + 1];
  const int rowAxis = shape.rank - 2;
  const Index rows = shape.extents[rowAxis];
  const Index columns = shape.extents[rowAxis + 1];
  Index plane = blockIdx.x;
  const Index column = takeRemainder(plane, divideRoundingUp(columns, kTileSide)) * kTileSide;
  const Index row = takeRemainder(plane, divideRoundingUp(rows, kTileSide)) * kTileSide;
  const Offsets offsets = offsetsOf(shape, rowAxis, plane);
  const int lane = threadIdx.x % kTileSide;
  constexpr int kWarps = kBlockThreads / kTileSide;
  for (int line = threadIdx.x / kTileSide; line < kTileSide; line += kWarps) {
    if (row + lane >= rows || column + line >= columns) continue;
    tile[line][lane] =
        source[offsets.source + row + lane + (column + line) * shape.sourceStrides[rowAxis + 1]];
  }
  __syncthreads();
  for (int line = threadIdx.x / kTileSide; line < kTileSide; line += kWarps) {
    if (row + line >= rows || column + lane >= columns) continue;
    target[offsets.target + (row + line) * shape.targetStrides[rowAxis] + column + lane] =
        tile[lane][line];
  }
}

template <typename... Pointers>
bool areAligned(int bytes, const Pointers*... pointers) {
  return (reinterpret_cast<uintptr_t>(pointers) | ...) % bytes == 0;
}

/// Joins pairs of neighbours into elements of twice the size, if it can.
bool widenElements(CopyShape& shape, const void* source, const void* target) {
  const int last = shape.rank - 1;
  int64_t odd = shape.extents[last];
  for (int axis = 0; axis < last; ++axis)
    odd |= shape.sourceStrides[axis] | shape.targetStrides[axis];
  if (shape.elementSize == kWidestElement || odd % 2 != 0 || shape.sourceStrides[last] != 1 ||
      shape.targetStrides[last] != 1 || !areAligned(2 * shape.elementSize, source, target)) {
    return false;
  }
  shape.elementSize *= 2;
  shape.extents[last] /= 2;
  for (int axis = 0; axis < last; ++axis) {
    shape.sourceStrides[axis] /= 2;
    shape.targetStrides[axis] /= 2;
  }
  return true;
}

/// Brings the source's dense axis next to the last one, where tiles of the two would be well
/// filled.
bool arrangeTransposition(CopyShape& shape) {
  constexpr int64_t kShortestSide = 12;
  const int last = shape.rank - 1;
  if (shape.targetStrides[last] != 1 || std::abs(shape.sourceStrides[last]) <= 1) return false;
  for (int axis = 0; axis < last; ++axis) {
    if (shape.sourceStrides[axis] != 1) continue;
    for (AxisArray* array : {&shape.extents, &shape.sourceStrides, &shape.targetStrides}) {
      std::swap((*array)[axis], (*array)[last - 1]);
    }
    return std::min(shape.extents[last - 1], shape.extents[last]) >= kShortestSide;
  }
  return false;
}

struct Payload {
  unsigned char bytes[kBlockThreads];
};

__global__ void storePayload(const __grid_constant__ Payload payload, unsigned char* target) {
  target[threadIdx.x] = payload.bytes[threadIdx.x];
}

__global__ void countUp(int64_t* target, Index length) {
  if (threadNumber() < length) target[threadNumber()] = threadNumber();
}

/// Where an element that indices pick lies in the indexed tensor, and among the picked ones.
struct Place {
  Index indexed = -1;  ///< Meaningless unless it `exists`.
  Index picked = 0;
  Index slice = 0;  ///< Numbers the units that indices address, in a dense indexed tensor.
  Index order = 0;  ///< Numbers the picked units.
  bool exists = false;
  bool startsSlice = true;
};

struct Picker {
  Indexing indexing;
  Index count;
  const void* indices;
  Reporter reporter;

  __device__ Index indexAt(ElementType type, Index offset, Index bound) const {
    const Index index = type == ElementType::Int32 ? static_cast<const int32_t*>(indices)[offset]
                                                   : static_cast<const Index*>(indices)[offset];
    return resolveIndex(reporter, index, bound);
  }

  __device__ Place byTuples(Index number) const {
    const cpu::SliceIndexing& shape = indexing.slices;
    Place place{.picked = number, .order = number};
    const Index within = takeRemainder(place.order, shape.inner);
    place.slice = place.order;
    const Index position = takeRemainder(place.slice, shape.positions);
    const Index tuple = (shape.isBatched ? place.order : position) * shape.depth;
    for (int axis = 0; axis < shape.depth; ++axis) {
      const Index index = indexAt(shape.indexType, tuple + axis, shape.bounds[axis]);
      if (index < 0) return {};
      place.slice = place.slice * shape.bounds[axis] + index;
    }
    place.indexed = place.slice * shape.inner + within;
    place.startsSlice = within == 0;
    place.exists = true;
    return place;
  }

  __device__ Place byElements(Index number) const {
    const cpu::ElementIndexing& shape = indexing.elements;
    Place place{.indexed = 0, .order = number};
    Index indexOffset = 0;
    for (int axis = shape.rank - 1; axis >= 0; --axis) {
      const Index position = takeRemainder(number, shape.extents[axis]);
      indexOffset += position * shape.indexStrides[axis];
      place.picked += position * shape.elementStrides[axis];
      if (axis != shape.axis) place.indexed += position * shape.indexedStrides[axis];
    }
    const Index index = indexAt(shape.indexType, indexOffset, shape.bound);
    place.slice = place.indexed += index * shape.indexedStrides[shape.axis];
    place.exists = index >= 0;
    return place;
  }

  __device__ Place ofThread() const {
    if (threadNumber() >= count) return {};
    return indexing.byTuples ? byTuples(threadNumber()) : byElements(threadNumber());
  }
};

Picker pickerFor(const Context& context, const Indexing& indexing, const void* indices) {
  const cpu::SliceIndexing& slices = indexing.slices;
  Index count = indexing.byTuples ? slices.outer * slices.positions * slices.inner : 1;
  for (int axis = 0; !indexing.byTuples && axis < indexing.elements.rank; ++axis) {
    count *= indexing.elements.extents[axis];
  }
  return {indexing, count, indices, context.reporter};
}

ElementType elementOf(const Indexing& indexing) {
  return indexing.byTuples ? indexing.slices.element : indexing.elements.element;
}

template <typename T>
__global__ void gatherElements(const __grid_constant__ Picker picker, const T* data, T* result) {
  const Place place = picker.ofThread();
  if (place.exists) result[place.picked] = data[place.indexed];
}

/// Finds the last update of each slice, in two launches: the first clears what the second raises.
__global__ void electWinners(const __grid_constant__ Picker picker, bool clears, Index* winners) {
  const Place place = picker.ofThread();
  if (!place.exists || !place.startsSlice) return;
  if (clears) {
    winners[place.slice] = 0;
  } else {
    atomicMax(winners + place.slice, place.order);
  }
}

template <typename T>
__global__ void replaceElements(const __grid_constant__ Picker picker, const Index* winners,
                                const T* updates, T* data) {
  const Place place = picker.ofThread();
  if (place.exists && (winners == nullptr || winners[place.slice] == place.order)) {
    data[place.indexed] = updates[place.picked];
  }
}

template <typename T>
__global__ void combineElements(const __grid_constant__ Picker picker, ScatterMode mode,
                                const T* updates, T* data) {
  using Bits = std::conditional_t<sizeof(T) == 4, unsigned, unsigned long long>;
  const Place place = picker.ofThread();
  if (!place.exists) return;
  const T update = updates[place.picked];
  auto* target = reinterpret_cast<Bits*>(data + place.indexed);
  for (Bits seen = *target, expected = ~seen; seen != expected;) {
    expected = seen;
    const auto old = std::bit_cast<T>(seen);
    const T value = mode == ScatterMode::Add        ? old + update
                    : mode == ScatterMode::Multiply ? old * update
                    : mode == ScatterMode::Min      ? minimum(old, update)
                                                    : maximum(old, update);
    seen = atomicCAS(target, expected, std::bit_cast<Bits>(value));
  }
}

bool mayCollide(const Indexing& indexing) {
  const cpu::ElementIndexing& elements = indexing.elements;
  return (indexing.byTuples ? indexing.slices.positions : elements.extents[elements.axis]) > 1;
}

}  // namespace

void copy(const Context& context, CopyShape shape, const void* source, void* target) {
  while (widenElements(shape, source, target)) continue;
  const bool transposes = arrangeTransposition(shape);
  Index count = 1;
  for (int axis = 0; axis < shape.rank; ++axis) {
    const bool isTiled = transposes && axis >= shape.rank - 2;
    count *= divideRoundingUp(shape.extents[axis], isTiled ? kTileSide : 1);
  }
  withTypeOfSize(shape.elementSize, [&]<typename T>(T) {
    const auto* from = static_cast<const T*>(source);
    if (transposes)
      return launch(context, {count}, transposeTiles<T>, shape, from, static_cast<T*>(target));
    launch(context, gridFor(count), copyElements<T>, shape, count, from, static_cast<T*>(target));
  });
}

void store(const Context& context, const void* source, int64_t bytes, void* target) {
  for (int64_t done = 0; done < bytes; done += sizeof(Payload)) {
    const int count = static_cast<int>(std::min<int64_t>(bytes - done, sizeof(Payload)));
    Payload payload{};
    std::memcpy(payload.bytes, static_cast<const std::byte*>(source) + done, count);
    launch(context, {1, count}, storePayload, payload, static_cast<unsigned char*>(target) + done);
  }
}

void iota(const Context& context, int64_t* target, int64_t length) {
  launch(context, gridFor(length), countUp, target, Index{length});
}

void gather(const Context& context, Indexing indexing, const void* data, const void* indices,
            void* result) {
  int size = elementSize(elementOf(indexing));
  while (indexing.byTuples && size < kWidestElement && indexing.slices.inner % 2 == 0 &&
         areAligned(2 * size, data, result)) {
    size *= 2;
    indexing.slices.inner /= 2;
  }
  const Picker picker = pickerFor(context, indexing, indices);
  withTypeOfSize(size, [&]<typename T>(T) {
    launch(context, gridFor(picker.count), gatherElements<T>, picker, static_cast<const T*>(data),
           static_cast<T*>(result));
  });
}

int64_t scatterScratchBytes(const Indexing& indexing, ScatterMode mode, int64_t dataElements) {
  if (mode != ScatterMode::Replace || !mayCollide(indexing)) return 0;
  const int64_t inner = indexing.byTuples ? std::max<int64_t>(indexing.slices.inner, 1) : 1;
  return dataElements / inner * sizeof(Index);
}

void scatter(const Context& context, const Indexing& indexing, ScatterMode mode,
             const void* indices, const void* updates, void* data) {
  const Picker picker = pickerFor(context, indexing, indices);
  const Grid grid = gridFor(picker.count);
  const auto combineAs = [&]<typename T>(T) {
    launch(context, grid, combineElements<T>, picker, mode, static_cast<const T*>(updates),
           static_cast<T*>(data));
  };
  if (mode != ScatterMode::Replace) {
    switch (elementOf(indexing)) {
      case ElementType::Float32: return combineAs(float{});
      case ElementType::Float64: return combineAs(double{});
      case ElementType::Int64: return combineAs(int64_t{});
      default: return combineAs(uint64_t{});
    }
  }
  Index* winners = mayCollide(indexing) ? reinterpret_cast<Index*>(context.scratch) : nullptr;
  if (winners != nullptr) {
    for (const bool clears : {true, false})
      launch(context, grid, electWinners, picker, clears, winners);
  }
  withTypeOfSize(elementSize(elementOf(indexing)), [&]<typename T>(T) {
    launch(context, grid, replaceElements<T>, picker, winners, static_cast<const T*>(updates),
           static_cast<T*>(data));
  });
}

}  // namespace rlx::cuda
