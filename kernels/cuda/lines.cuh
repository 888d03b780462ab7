// How the kernels that work along an axis share a tensor among threads.
//
// A line is the elements of one [outer, inner] position. A team of `members` threads takes one part
// of one line. Neighbouring threads always touch neighbouring elements: where lines lie side by
// side, `lanes` of them are interleaved in a warp.
#pragma once

#include "kernels/cuda/launch.cuh"

namespace rlx::cuda {

inline constexpr int kMaxTeamThreads = 512;

struct Lines {
  Index count;
  Index length;
  Index inner;
  int lanes;
  int members;
  Index parts = 1;
  Index partLength;

  /// Teams in which each member gets about `elements` of a whole line, if `threads` allow it.
  Lines(AxisShape shape, int elements, int threads)
      : count(shape.outer * shape.inner),
        length(shape.axis),
        inner(shape.inner),
        lanes(static_cast<int>(powerOfTwoFrom(std::min<int64_t>(shape.inner, kWarpThreads)))),
        partLength(shape.axis) {
    const int64_t wanted = std::max<int64_t>(divideRoundingUp(length, elements),
                                             std::min<int64_t>(length, kWarpThreads / lanes));
    members = static_cast<int>(powerOfTwoFrom(std::min<int64_t>(wanted, threads / lanes)));
  }

  /// Cuts long lines until there are blocks enough to fill a device, and no thread sums so many
  /// elements that accuracy suffers. The parts depend on the shape alone.
  Lines& split() {
    constexpr int64_t kBlocksWanted = 4096;
    constexpr int64_t kFewestPerThread = 32;
    constexpr int64_t kMostPerThread = 512;
    const int64_t wanted = kBlocksWanted / std::max<int64_t>(blocksPerPart(), 1);
    parts = std::max<int64_t>({1, std::min<int64_t>(wanted, length / (members * kFewestPerThread)),
                               divideRoundingUp(length, members * kMostPerThread)});
    if (parts == 1) return *this;
    partLength = roundUp(divideRoundingUp(length, parts), members);
    parts = divideRoundingUp(length, partLength);
    return *this;
  }

  __host__ __device__ int blockThreads() const {
    return lanes * members > 128 ? lanes * members : 128;
  }
  int64_t blocksPerPart() const { return divideRoundingUp(count, blockThreads() / members); }
  Grid grid() const { return {blocksPerPart() * parts, blockThreads()}; }
};

/// For the kernels that stream over lines, and keep a result for each part in their scratch.
inline Lines linesInParts(AxisShape shape) {
  return Lines(shape, 8, kBlockThreads).split();
}

/// One thread's share. A thread beyond the last line has an empty one, but must still `combine`.
struct Share {
  __device__ explicit Share(const Lines& lines) : lanes(lines.lanes), members(lines.members) {
    Index block = blockIdx.x;
    part = takeRemainder(block, lines.parts);
    const int laneBits = __ffs(lanes) - 1;
    const int memberBits = __ffs(members) - 1;
    member = threadIdx.x >> laneBits & (members - 1);
    const int group = threadIdx.x >> (laneBits + memberBits);
    line = block * (blockDim.x >> memberBits) + group * lanes + (threadIdx.x & (lanes - 1));
    exists = line < lines.count;
    Index outer = line;
    const Index column = takeRemainder(outer, lines.inner);
    first = part * lines.partLength + member;
    offset = (outer * lines.length + first) * lines.inner + column;
    step = members * lines.inner;
    const Index end = minimum((part + 1) * lines.partLength, lines.length);
    elements = exists && first < end ? (end - first + members - 1) >> memberBits : 0;
  }

  __device__ bool leads() const { return exists && member == 0; }

  /// Every member gets the result, with the same bits. The whole block must call it.
  template <typename T, typename Combine>
  __device__ T combine(T value, const Combine& combineTwo) const {
    const int threads = lanes * members;
    value = combineLanes(value, combineTwo, lanes, minimum(threads, kWarpThreads));
    if (threads <= kWarpThreads) return value;
    __shared__ T ofThreads[kMaxTeamThreads];
    __syncthreads();
    ofThreads[threadIdx.x] = value;
    __syncthreads();
    const T* ofWarps = ofThreads + (threadIdx.x & ~(threads - 1)) + (threadIdx.x & (lanes - 1));
    value = ofWarps[0];
    for (int next = kWarpThreads; next < threads; next += kWarpThreads) {
      value = combineTwo(value, ofWarps[next]);
    }
    return value;
  }

  /// Calls `visit(number, element)` in order, with several loads in flight.
  template <typename T, typename Visit>
  __device__ void forEach(const T* x, const Visit& visit) const {
    constexpr int kInFlight = 8;
    const T* next = x + offset;
    for (Index done = 0; done < elements; done += kInFlight) {
      T loaded[kInFlight];
      const int left = static_cast<int>(minimum<Index>(elements - done, kInFlight));
#pragma unroll
      for (int index = 0; index < kInFlight; ++index, next += step) {
        if (index < left) loaded[index] = *next;
      }
#pragma unroll
      for (int index = 0; index < kInFlight; ++index) {
        if (index < left) visit(done + index, loaded[index]);
      }
    }
  }

  int lanes;
  int members;
  int member;
  bool exists;
  Index line;
  Index part;
  Index first;   ///< The position along the axis of its first element.
  Index offset;  ///< Of that element in the tensor.
  Index step;    ///< From one of its elements to the next.
  Index elements;
};

}  // namespace rlx::cuda
