// The steps of a small loop's body, which one block runs on tensors of constant shapes. Each is
// called by all its threads. Only NVRTC compiles this file.
#pragma once

#include "kernels/cuda/generated.cuh"

namespace rlx::cuda {

/// One warp needs no more than its own, much quicker, barrier.
template <int kThreads>
__device__ void barrier() {
  if constexpr (kThreads == kWarpThreads) {
    __syncwarp();
  } else {
    __syncthreads();
  }
}

/// As a balanced tree, whose branches don't wait for each other.
template <int kFirst, int kCount, typename Term, typename Combine>
__device__ auto foldPairwise(const Term& termAt, const Combine& combine) {
  if constexpr (kCount == 1) {
    return termAt(kFirst);
  } else {
    return static_cast<decltype(termAt(0))>(
        combine(foldPairwise<kFirst, kCount / 2>(termAt, combine),
                foldPairwise<kFirst + kCount / 2, kCount - kCount / 2>(termAt, combine)));
  }
}

template <int kThreads, int kCount, typename Body>
__device__ void forEachIndex(const Body& body) {
#pragma unroll(kCount <= 8 * kThreads ? 8 : 1)
  for (int start = 0; start < kCount; start += kThreads) {
    if (start + threadIdx.x < kCount) body(start + static_cast<int>(threadIdx.x));
  }
}

/// A scanned input's next row, which is loaded while the trip before it runs.
template <typename T, int kThreads, int kCount>
struct Prefetch {
  __device__ void load(const char* row) {
    forEachIndex<kThreads, kCount>(
        [&](int index) { held[index / kThreads] = reinterpret_cast<const T*>(row)[index]; });
  }
  __device__ void commit(char* target) const {
    forEachIndex<kThreads, kCount>(
        [&](int index) { reinterpret_cast<T*>(target)[index] = held[index / kThreads]; });
  }

  T held[(kCount + kThreads - 1) / kThreads];
};

template <typename T, int kThreads, int kCount>
__device__ void copyRow(const char* source, char* target) {
  forEachIndex<kThreads, kCount>([&](int index) {
    reinterpret_cast<T*>(target)[index] = reinterpret_cast<const T*>(source)[index];
  });
}

/// Four sums side by side hide the latency of each other's additions.
template <int kDepth, int kAStride, int kBStride, typename T>
__device__ Wide<T> dot(const T* a, const T* b) {
  Wide<T> sums[4] = {};
#pragma unroll(kDepth <= 128 ? kDepth : 32)
  for (int step = 0; step < kDepth; ++step) {
    sums[step % 4] = fma(widen(a[step * kAStride]), widen(b[step * kBStride]), sums[step % 4]);
  }
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/// The lines of a dense tensor [kOuter, kAxis, kInner]. A long row is shared by a warp.
template <int kThreads, int kOuter, int kAxis, int kInner>
struct SmallLines {
  static constexpr int kMembers = kInner == 1 && kAxis > 32 ? kWarpThreads : 1;

  /// Calls `body(line, its first element's offset)`.
  template <typename Body>
  __device__ static void forEachLine(const Body& body) {
    for (int start = 0; start < kOuter * kInner; start += kThreads / kMembers) {
      const int line = start + threadIdx.x / kMembers;
      if (line >= kOuter * kInner) return;
      body(line, line / kInner * kAxis * kInner + line % kInner);
    }
  }

  template <typename Term, typename Combine>
  __device__ static auto fold(const Term& termAt, const Combine& combine) {
    if constexpr (kAxis <= 32) {
      return foldPairwise<0, kAxis>([&](int position) { return termAt(position * kInner); },
                                    combine);
    }
    const int member = threadIdx.x % kMembers;
    auto total = termAt(member * kInner);
#pragma unroll 32
    for (int position = member + kMembers; position < kAxis; position += kMembers) {
      total = combine(total, termAt(position * kInner));
    }
    for (int mask = 1; mask < kMembers; mask *= 2) {
      total = combine(total, __shfl_xor_sync(kWholeWarp, total, mask));
    }
    return total;
  }

  template <typename T, typename Result, typename Term, typename Combine>
  __device__ static void reduce(const T* x, Result* y, const Term& term, const Combine& combine,
                                int divisor) {
    forEachLine([&](int line, int first) {
      const Wide<T> total =
          fold([&](int offset) -> Wide<T> { return term(widen(x[first + offset])); }, combine);
      if (threadIdx.x % kMembers == 0) y[line] = convert<Result>(total / divisor);
    });
  }

  template <bool kGreatest, bool kLastIndex, typename T>
  __device__ static void argReduce(const T* x, Index* y) {
    forEachLine([&](int line, int first) {
      const auto at = [&](int offset) { return widen(x[first + offset]); };
      const auto best =
          fold(at, [](auto a, auto b) { return kGreatest ? maximum(a, b) : minimum(a, b); });
      const int found = fold(
          [&](int offset) {
            const bool isBest = at(offset) == best || at(offset) != at(offset);
            return isBest ? offset / kInner : kLastIndex ? -1 : kAxis;
          },
          [](int a, int b) { return kLastIndex ? maximum(a, b) : minimum(a, b); });
      if (threadIdx.x % kMembers == 0) y[line] = found;
    });
  }

  template <bool kLogarithm, typename T>
  __device__ static void softmax(const T* x, T* y) {
    forEachLine([&](int /*line*/, int first) {
      const auto at = [&](int offset) { return widen(x[first + offset]); };
      const auto greatest = fold(at, [](auto a, auto b) { return maximum(a, b); });
      const auto sum = fold([&](int offset) { return exp(at(offset) - greatest); },
                            [](auto a, auto b) { return a + b; });
      for (int position = threadIdx.x % kMembers; position < kAxis; position += kMembers) {
        const auto shifted = at(position * kInner) - greatest;
        y[first + position * kInner] =
            convert<T>(kLogarithm ? shifted - log(sum) : exp(shifted) / sum);
      }
    });
  }

  /// y[outer, position, inner] = x[outer, indices[position], inner]
  template <int kPositions, typename T, typename Position>
  __device__ static void gather(const T* x, const Position* indices, T* y, Reporter reporter) {
    forEachIndex<kThreads, kOuter * kPositions * kInner>([&](int index) {
      const Index position = resolveIndex(reporter, indices[index / kInner % kPositions], kAxis);
      if (position < 0) return;
      y[index] = x[(index / (kPositions * kInner) * kAxis + position) * kInner + index % kInner];
    });
  }
};

}  // namespace rlx::cuda
