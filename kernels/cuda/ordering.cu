#include "kernels/cpu/ordering/keys.h"
#include "kernels/cuda/lines.cuh"
#include "kernels/cuda/ordering.h"

namespace rlx::cuda {
namespace {

// An entry is an element's key above its position, so no two of a line are equal and the least
// comes first. All ones stands for no element.
using ShortEntry = unsigned long long;
using LongEntry = unsigned __int128;

template <typename Bits>
__global__ void locateExtreme(Lines lines, cpu::KeyEncoder encode, bool nanComesLast,
                              bool lastIndex, const Bits* x, int64_t* y) {
  const Share share(lines);
  const uint64_t flip = lastIndex ? ~uint64_t{0} : 0;
  LongEntry best = ~LongEntry{0};
  share.forEach(x, [&](Index number, Bits bits) {
    Bits key = encode(bits);
    if (nanComesLast && key == static_cast<Bits>(~Bits{0})) key = 0;
    const uint64_t position = share.first + number * share.members;
    best = minimum(best, LongEntry{key} << 64 | (position ^ flip));
  });
  best = share.combine(best, [](LongEntry a, LongEntry b) { return minimum(a, b); });
  if (share.leads()) y[share.line] = static_cast<int64_t>(static_cast<uint64_t>(best) ^ flip);
}

template <typename Bits>
struct Selection {
  using Entry = std::conditional_t<sizeof(Bits) == 8, LongEntry, ShortEntry>;
  static constexpr Entry kNone = ~Entry{0};
  /// What a block holds in 32 KB of shared memory.
  static constexpr int kChunk = 32768 / sizeof(Entry);

  __device__ Index startOf(Index line, Index length) const {
    const Index column = takeRemainder(line, shape.inner);
    return line * length * shape.inner + column;
  }
  __device__ Entry entryOf(const Bits* start, Index position) const {
    return Entry{encode(start[position * shape.inner])} << 32 | static_cast<uint32_t>(position);
  }
  __device__ void deliver(Index line, Index rank, Entry entry) const {
    const auto position = static_cast<uint32_t>(entry);
    const Index offset = startOf(line, k) + rank * shape.inner;
    values[offset] = x[startOf(line, shape.axis) + position * shape.inner];
    indices[offset] = position;
  }

  AxisShape shape;
  Index k;
  cpu::KeyEncoder encode;
  const Bits* x;
  Bits* values;
  int64_t* indices;
};

template <typename Entry>
__device__ int countBelow(const Entry* entries, int count, Entry entry) {
  int below = 0;
#pragma unroll 16
  for (int index = 0; index < count; ++index) below += entries[index] < entry ? 1 : 0;
  return below;
}

/// Each block keeps the first k of a chunk. The k-th of its threads' own firsts bounds them, and
/// few others pass that bound. `source` is null in the first round, and `target` in the last.
template <typename Bits, typename Entry = typename Selection<Bits>::Entry>
__global__ void selectFromChunks(Selection<Bits> selection, Index length, Index chunks,
                                 const Entry* source, Entry* target) {
  constexpr int kChunk = Selection<Bits>::kChunk;
  constexpr Entry kNone = Selection<Bits>::kNone;
  __shared__ Entry listed[kChunk];
  __shared__ Entry bound;
  __shared__ int listedCount;
  Index line = blockIdx.x;
  Index position = takeRemainder(line, chunks) * kChunk + threadIdx.x;
  const Bits* start = selection.x + selection.startOf(line, selection.shape.axis);
  Entry own[kChunk / kBlockThreads];
  Entry first = kNone;
#pragma unroll
  for (Entry& entry : own) {
    // Unconditional loads are all in flight at once.
    const Index inside = minimum(position, length - 1);
    entry = source != nullptr ? source[line * length + inside] : selection.entryOf(start, inside);
    if (position >= length) entry = kNone;
    position += kBlockThreads;
  }
#pragma unroll
  for (const Entry entry : own) first = minimum(first, entry);
  listed[threadIdx.x] = first;
  if (threadIdx.x == 0) {
    bound = kNone - 1;
    listedCount = 0;
  }
  __syncthreads();
  if (first != kNone && countBelow(listed, kBlockThreads, first) == selection.k - 1) bound = first;
  __syncthreads();
#pragma unroll
  for (const Entry entry : own) {
    if (entry <= bound) listed[atomicAdd(&listedCount, 1)] = entry;
  }
  __syncthreads();
  for (int index = threadIdx.x; index < maximum<Index>(listedCount, selection.k);
       index += kBlockThreads) {
    const Entry entry = index < listedCount ? listed[index] : kNone;
    const int rank = index < listedCount ? countBelow(listed, listedCount, entry) : index;
    if (rank >= selection.k) continue;
    if (target == nullptr) {
      selection.deliver(line, rank, entry);
    } else {
      target[blockIdx.x * selection.k + rank] = entry;
    }
  }
}

// A bitonic sort of all the lines at once, each padded to a power of two.

template <typename Bits, typename Entry = typename Selection<Bits>::Entry>
__global__ void makeEntries(Selection<Bits> selection, Index padded, Index total, Entry* entries) {
  Index line = threadNumber();
  if (line >= total) return;
  const Index position = takeRemainder(line, padded);
  const Bits* start = selection.x + selection.startOf(line, selection.shape.axis);
  entries[threadNumber()] =
      position < selection.shape.axis ? selection.entryOf(start, position) : Selection<Bits>::kNone;
}

template <typename Bits, typename Entry = typename Selection<Bits>::Entry>
__global__ void deliverEntries(Selection<Bits> selection, Index padded, Index total,
                               const Entry* entries) {
  Index line = threadNumber();
  if (line >= total) return;
  const Index rank = takeRemainder(line, selection.k);
  selection.deliver(line, rank, entries[line * padded + rank]);
}

constexpr int kTileThreads = 1024;
constexpr Index kTile = 2 * kTileThreads;

/// Orders pair number `pair` of those `distance` apart. Runs of `size` rise and fall in turn,
/// except that whole lines all rise. `entries` starts at entry number `base`.
template <typename Entry>
__device__ void orderPair(Entry* entries, Index base, Index pair, Index distance, Index size,
                          Index padded) {
  const Index low = 2 * pair - (pair & (distance - 1));
  const bool rises = ((base + low) & (padded - 1) & size) == 0;
  const Entry a = entries[low];
  const Entry b = entries[low + distance];
  if ((a > b) != rises) return;
  entries[low] = b;
  entries[low + distance] = a;
}

template <typename Entry>
__global__ void mergeAcrossTiles(Entry* entries, Index total, Index distance, Index size,
                                 Index padded) {
  if (2 * threadNumber() < total) orderPair(entries, 0, threadNumber(), distance, size, padded);
}

template <typename Entry>
__global__ __launch_bounds__(kTileThreads) void mergeInTiles(Entry* entries, Index total,
                                                             Index firstSize, Index lastSize,
                                                             Index padded) {
  __shared__ Entry tile[kTile];
  const Index base = blockIdx.x * kTile;
  const Index count = minimum(kTile, total - base);
  for (Index index = threadIdx.x; index < count; index += kTileThreads)
    tile[index] = entries[base + index];
  __syncthreads();
  for (Index size = firstSize; size <= lastSize; size *= 2) {
    for (Index distance = minimum(size, kTile) / 2; distance > 0; distance /= 2) {
      if (2 * threadIdx.x < count) orderPair(tile, base, threadIdx.x, distance, size, padded);
      __syncthreads();
    }
  }
  for (Index index = threadIdx.x; index < count; index += kTileThreads)
    entries[base + index] = tile[index];
}

template <typename Bits>
void sortLines(const Context& context, const Selection<Bits>& selection) {
  using Entry = typename Selection<Bits>::Entry;
  auto* entries = reinterpret_cast<Entry*>(context.scratch);
  const Index lines = selection.shape.outer * selection.shape.inner;
  const Index padded = powerOfTwoFrom(selection.shape.axis);
  const Index total = lines * padded;
  const Grid tiles{divideRoundingUp(total, kTile), kTileThreads};
  launch(context, gridFor(total), makeEntries<Bits>, selection, padded, total, entries);
  launch(context, tiles, mergeInTiles<Entry>, entries, total, Index{2}, std::min(padded, kTile),
         padded);
  for (Index size = 2 * kTile; size <= padded; size *= 2) {
    for (Index distance = size / 2; distance >= kTile; distance /= 2) {
      launch(context, gridFor(total / 2), mergeAcrossTiles<Entry>, entries, total, distance, size,
             padded);
    }
    launch(context, tiles, mergeInTiles<Entry>, entries, total, size, size, padded);
  }
  launch(context, gridFor(lines * selection.k), deliverEntries<Bits>, selection, padded,
         lines * selection.k, entries);
}

/// Each round's survivors follow those of the round before in the scratch.
template <typename Bits>
void filterLines(const Context& context, const Selection<Bits>& selection) {
  using Entry = typename Selection<Bits>::Entry;
  const Index lines = selection.shape.outer * selection.shape.inner;
  const Entry* source = nullptr;
  auto* target = reinterpret_cast<Entry*>(context.scratch);
  for (Index length = selection.shape.axis;; target += lines * length) {
    const Index chunks = divideRoundingUp(length, Selection<Bits>::kChunk);
    launch(context, {lines * chunks}, selectFromChunks<Bits>, selection, length, chunks, source,
           chunks > 1 ? target : nullptr);
    if (chunks == 1) return;
    source = target;
    length = chunks * selection.k;
  }
}

bool filters(const TopKShape& shape) {
  return shape.k <= kBlockThreads && shape.lines.axis > kBlockThreads;
}

template <typename T>
__global__ void countIntoBins(HistogramBins bins, const T* x, Index length,
                              unsigned long long* counts) {
  constexpr int kLocalBins = 4096;
  __shared__ unsigned local[kLocalBins];
  const bool isLocal = bins.count <= kLocalBins;
  for (int bin = threadIdx.x; isLocal && bin < bins.count; bin += blockDim.x) local[bin] = 0;
  __syncthreads();
  const double step = (bins.max - bins.min) / static_cast<double>(bins.count);
  const auto edge = [&](Index bin) -> double {
    // Not a fused multiply-add: these must be the CPU's edges to the bit.
    const double exact = bin == bins.count ? bins.max : __dadd_rn(__dmul_rn(bin, step), bins.min);
    if constexpr (kIsFloat<T>) return widen(convert<T>(exact));
    return exact;
  };
  const double first = edge(0);
  const double last = edge(bins.count);
  const double scale = static_cast<double>(bins.count) / (last - first);
  for (Index index = threadNumber(); index < length; index += Index{gridDim.x} * blockDim.x) {
    const auto value = static_cast<double>(widen(x[index]));
    if (!(value >= first && value <= last)) continue;
    auto bin = static_cast<Index>(fmin(bins.count - 1.0, (value - first) * scale));
    while (value < edge(bin)) --bin;
    while (bin + 1 < bins.count && value >= edge(bin + 1)) ++bin;
    if (isLocal) {
      atomicAdd(local + bin, 1U);
    } else {
      atomicAdd(counts + bin, 1ULL);
    }
  }
  __syncthreads();
  for (int bin = threadIdx.x; isLocal && bin < bins.count; bin += blockDim.x) {
    if (local[bin] != 0) atomicAdd(counts + bin, static_cast<unsigned long long>(local[bin]));
  }
}

__global__ void clearCounts(int64_t* counts, Index length) {
  if (threadNumber() < length) counts[threadNumber()] = 0;
}

}  // namespace

void argReduce(const Context& context, bool greatest, bool lastIndex, ElementType type,
               AxisShape shape, const void* x, int64_t* y) {
  const Lines lines(shape, 8, kMaxTeamThreads);
  cpu::withBitsOfSize(elementSize(type), [&]<typename Bits>(Bits) {
    launch(context, lines.grid(), locateExtreme<Bits>, lines, cpu::KeyEncoder(type, greatest),
           isFloat(type) && !greatest, lastIndex, static_cast<const Bits*>(x), y);
  });
}

int64_t topKScratchBytes(const TopKShape& shape) {
  const int64_t entryBytes = elementSize(shape.type) == 8 ? sizeof(LongEntry) : sizeof(ShortEntry);
  // No round of filtering keeps more than a quarter of what it is given.
  const int64_t entries =
      filters(shape) ? 2 * shape.k * divideRoundingUp(shape.lines.axis, Selection<uint64_t>::kChunk)
                     : powerOfTwoFrom(shape.lines.axis);
  return shape.lines.outer * shape.lines.inner * entries * entryBytes;
}

void topK(const Context& context, const TopKShape& shape, const void* x, void* values,
          int64_t* indices) {
  if (shape.k == 0) return;
  cpu::withBitsOfSize(elementSize(shape.type), [&]<typename Bits>(Bits) {
    const Selection<Bits> selection{shape.lines,
                                    shape.k,
                                    cpu::KeyEncoder(shape.type, shape.descending),
                                    static_cast<const Bits*>(x),
                                    static_cast<Bits*>(values),
                                    indices};
    filters(shape) ? filterLines(context, selection) : sortLines(context, selection);
  });
}

void histogram(const Context& context, HistogramBins bins, ElementType type, const void* x,
               int64_t length, int64_t* counts) {
  if (bins.min == bins.max) bins = {bins.count, bins.min - 0.5, bins.max + 0.5};
  constexpr int64_t kMostBlocks = 1024;
  const Grid grid{std::min(gridFor(divideRoundingUp(length, 8)).blocks, kMostBlocks)};
  launch(context, gridFor(bins.count), clearCounts, counts, Index{bins.count});
  withNumberType(type, [&]<typename T>(T) {
    launch(context, grid, countIntoBins<T>, bins, static_cast<const T*>(x), Index{length},
           reinterpret_cast<unsigned long long*>(counts));
  });
}

}  // namespace rlx::cuda
