// Both kernels give a block 16 queries of one head, and keep a running softmax over tiles of keys.
// While decoding that would leave most of the device idle, so the keys are then split among blocks.
#include "kernels/cuda/attention.h"
#include "kernels/cuda/launch.cuh"

namespace rlx::cuda {
namespace {

constexpr int kQueries = 16;
constexpr int kKeys = kWarpThreads;
constexpr int kWarps = 4;
constexpr int kThreads = kWarps * kWarpThreads;

/// Among how many blocks the keys are split. Unless that is 1, each leaves its rows unfinished: the
/// weighted sums, then the sum of the weights, then the greatest score.
struct Split {
  int parts = 1;
  float* unfinished = nullptr;

  __device__ float* rowAt(const Attention& attention, Index block, int row) const {
    return unfinished + (block * kQueries + row) * (attention.valueDepth + 2);
  }
};

/// A block's queries and keys, and the rows of its head.
template <typename T>
struct Task {
  __device__ Task(const Attention& source, Split how) : attention(source), split(how) {
    batch = blockIdx.x;
    keyCount = source.keys;
    if (source.keyCount != nullptr) {
      keyCount = minimum<Index>(maximum<Index>(*source.keyCount, 0), source.keys);
    }
    Index tiles = divideRoundingUp(keyCount, kKeys) + how.parts - 1;
    takeRemainder(tiles, how.parts);
    firstKey = takeRemainder(batch, how.parts) * tiles * kKeys;
    endKey = minimum<Index>(firstKey + tiles * kKeys, keyCount);
    firstQuery = takeRemainder(batch, divideRoundingUp(source.queries, kQueries)) * kQueries;
    head = takeRemainder(batch, source.heads);
    Index keyHead = head * source.keyHeads;
    takeRemainder(keyHead, source.heads);
    const auto offsetIn = [&](const HeadRows& rows, Index ofHead) {
      return batch * rows.batch + ofHead * rows.head;
    };
    q = static_cast<const T*>(source.q.data) + offsetIn(source.q, head);
    k = static_cast<const T*>(source.k.data) + offsetIn(source.k, keyHead);
    v = static_cast<const T*>(source.v.data) + offsetIn(source.v, keyHead);
    y = static_cast<T*>(source.y.data) + offsetIn(source.y, head);
    mask = static_cast<const float*>(source.mask.data) + offsetIn(source.mask, head);
  }

  /// Queries past the end repeat the last one, and are not stored.
  __device__ Index query(int row) const {
    return minimum<Index>(firstQuery + row, attention.queries - 1);
  }

  __device__ float maskAt(int row, Index key) const {
    if (key >= endKey) return 0;
    const OrderedMask& ordered = attention.orderedMask;
    if (ordered.exists()) return ordered.at(batch, head, query(row), key);
    if (attention.mask.data == nullptr) return 0;
    return mask[query(row) * attention.mask.position + key * attention.maskKeyStride];
  }

  __device__ float score(float product, float masking, Index key) const {
    float value = product * attention.scale;
    if (attention.cap != 0) value = attention.cap * tanhf(value / attention.cap);
    // An overwhelming mask leaves nothing of a score, not even of a NaN or an infinity.
    const bool replaces = attention.maskReplaces ? masking != 0 : masking <= -1e30F;
    value = replaces ? masking : value + masking;
    return key < endKey ? value : lowestOf<float>();
  }

  __device__ void store(int row, int column, float weighted, float sum, float greatest) const {
    if (firstQuery + row >= attention.queries || column >= attention.valueDepth) return;
    if (split.parts > 1) {
      float* target = split.rowAt(attention, blockIdx.x, row);
      target[column] = weighted;
      if (column > 0) return;
      target[attention.valueDepth] = sum;
      target[attention.valueDepth + 1] = greatest;
      return;
    }
    const bool isZero = keyCount == 0 || (attention.zeroesNan && !(sum > 0));
    y[(firstQuery + row) * attention.y.position + column] = convert<T>(isZero ? 0 : weighted / sum);
  }

  const Attention& attention;
  Split split;
  Index batch;
  Index head;
  Index firstQuery;
  Index keyCount;  ///< Of all the parts.
  Index firstKey;
  Index endKey;
  const T* q;
  const T* k;
  const T* v;
  const float* mask;
  T* y;
};

/// exp(score - greatest), which is 0 and not NaN while every score so far is -inf.
__device__ float weightOf(float score, float greatest) {
  return score == lowestOf<float>() ? 0 : __expf(score - greatest);
}

/// Each warp brings in every fourth row of a tile. All its loads come before its first store.
template <int kCount, int kColumns, typename T>
__device__ void loadTile(const T* source, Index sourceStride, Index rows, int length, float* target,
                         int targetStride) {
  const int lane = threadIdx.x % kWarpThreads;
  const int warp = threadIdx.x / kWarpThreads;
  float held[kCount / kWarps][kColumns];
#pragma unroll
  for (int slot = 0; slot < kCount / kWarps * kColumns; ++slot) {
    const int row = slot / kColumns * kWarps + warp;
    const int column = slot % kColumns * kWarpThreads + lane;
    held[slot / kColumns][slot % kColumns] =
        row < rows && column < length ? widen(source[row * sourceStride + column]) : 0;
  }
#pragma unroll
  for (int slot = 0; slot < kCount / kWarps * kColumns; ++slot) {
    const int row = slot / kColumns * kWarps + warp;
    const int column = slot % kColumns * kWarpThreads + lane;
    if (column < length)
      target[row * targetStride + column] = held[slot / kColumns][slot % kColumns];
  }
}

/// Each warp takes four queries. A lane takes a key for the scores, and then columns of the result.
template <typename T, int kColumns>
__global__ __launch_bounds__(kThreads) void attendPlainly(
    const __grid_constant__ Attention attention, Split split) {
  constexpr int kRows = kQueries / kWarps;
  extern __shared__ float tiles[];
  const Task<T> task(attention, split);
  const int depth = attention.depth;
  const int valueDepth = attention.valueDepth;
  const int keyStride = depth | 1;  // Odd, so that lanes read different banks.
  float* queries = tiles;
  float* keys = queries + kQueries * depth;
  float* values = keys + kKeys * keyStride;
  const int lane = threadIdx.x % kWarpThreads;
  const int warp = threadIdx.x / kWarpThreads;
  loadTile<kQueries, kColumns>(task.q + task.firstQuery * attention.q.position,
                               attention.q.position, attention.queries - task.firstQuery, depth,
                               queries, depth);
  float greatest[kRows];
  float sums[kRows] = {};
  float weighted[kRows][kColumns] = {};
  for (float& value : greatest) value = lowestOf<float>();

  for (Index first = task.firstKey; first < task.endKey; first += kKeys) {
    __syncthreads();
    const Index left = task.endKey - first;
    loadTile<kKeys, kColumns>(task.k + first * attention.k.position, attention.k.position, left,
                              depth, keys, keyStride);
    loadTile<kKeys, kColumns>(task.v + first * attention.v.position, attention.v.position, left,
                              valueDepth, values, valueDepth);
    __syncthreads();
    float weights[kRows] = {};
#pragma unroll 8
    for (int index = 0; index < depth; ++index) {
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        weights[row] +=
            queries[(warp * kRows + row) * depth + index] * keys[lane * keyStride + index];
      }
    }
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const float score =
          task.score(weights[row], task.maskAt(warp * kRows + row, first + lane), first + lane);
      const float raised = combineLanes(maximum(greatest[row], score), Greatest());
      const float decay = weightOf(greatest[row], raised);
      greatest[row] = raised;
      weights[row] = weightOf(score, raised);
      sums[row] = sums[row] * decay + weights[row];
      for (float& value : weighted[row]) value *= decay;
    }
#pragma unroll 4
    for (int key = 0; key < kKeys; ++key) {
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        const float weight = __shfl_sync(kWholeWarp, weights[row], key);
#pragma unroll
        for (int part = 0; part < kColumns; ++part) {
          const int column = part * kWarpThreads + lane;
          if (column < valueDepth)
            weighted[row][part] += weight * values[key * valueDepth + column];
        }
      }
    }
  }
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    const float sum = combineLanes(sums[row], Sum());
#pragma unroll
    for (int part = 0; part < kColumns; ++part) {
      task.store(warp * kRows + row, part * kWarpThreads + lane, weighted[row][part], sum,
                 greatest[row]);
    }
  }
}

/// sums[16, 8] += a[16, 16] b[16, 8], in the fragments of PTX's mma.m16n8k16.
template <typename T>
__device__ void multiplyFragments(float (&sums)[4], uint4 a, unsigned b0, unsigned b1) {
#define RLX_MMA(type)                                                   \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type            \
      ".f32 "                                                           \
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])      \
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1))
  if constexpr (kIsSame<T, Half>) {
    RLX_MMA("f16");
  } else {
    RLX_MMA("bf16");
  }
#undef RLX_MMA
}

template <typename T>
__device__ unsigned pairOf(float low, float high) {
  return convert<T>(low).bits | static_cast<unsigned>(convert<T>(high).bits) << 16;
}

constexpr int kVector = 8;  ///< Elements in a 16-byte load.

template <typename T>
__device__ uint4 loadVector(const T* row, int column, int depth, bool exists) {
  return exists && column < depth ? *reinterpret_cast<const uint4*>(row + column) : uint4{};
}

/// Element `index` of each of two vectors.
__device__ unsigned pairAt(const uint4& low, const uint4& high, int index) {
  const auto wordOf = [&](const uint4& vector) {
    return index < 2 ? vector.x : index < 4 ? vector.y : index < 6 ? vector.z : vector.w;
  };
  return __byte_perm(wordOf(low), wordOf(high), index % 2 == 0 ? 0x5410 : 0x7632);
}

/// The warps take turns at the tiles of keys, and merge their sums at the end. Fragments come
/// straight from global memory in 16-byte loads: a product doesn't mind the order of its depth, and
/// the order of the result's columns is put right when they are stored.
template <typename T, int kDepth>
__global__ __launch_bounds__(kThreads) void attendOnTensorCores(
    const __grid_constant__ Attention attention, Split split) {
  constexpr int kDepthSteps = kDepth / (4 * kVector);
  constexpr int kColumnSteps = kDepth / (8 * kVector);
  constexpr int kKeyGroups = kKeys / 8;
  const Task<T> task(attention, split);
  const int warp = threadIdx.x / kWarpThreads;
  // A thread holds rows `group` and `group + 8` of each fragment, and two of every eight columns.
  const int group = threadIdx.x % kWarpThreads / 4;
  const int quarter = threadIdx.x % 4;

  uint4 queries[2][kDepthSteps];
#pragma unroll
  for (int half = 0; half < 2; ++half) {
#pragma unroll
    for (int step = 0; step < kDepthSteps; ++step) {
      queries[half][step] = loadVector(task.q + task.query(group + 8 * half) * attention.q.position,
                                       (4 * step + quarter) * kVector, attention.depth, true);
    }
  }
  float greatest[2] = {lowestOf<float>(), lowestOf<float>()};
  float sums[2] = {};
  float weighted[kColumnSteps][kVector][4] = {};

  for (Index first = task.firstKey + warp * kKeys; first < task.endKey; first += kWarps * kKeys) {
    uint4 keys[kKeyGroups][kDepthSteps];
    uint4 values[kKeyGroups][2][kColumnSteps];
    float masks[kKeyGroups][4];
    const auto keyOf = [&](int keyGroup, int slot) {
      return first + 8 * keyGroup + 2 * quarter + slot % 2;
    };
#pragma unroll
    for (int keyGroup = 0; keyGroup < kKeyGroups; ++keyGroup) {
      const Index key = first + 8 * keyGroup + group;
#pragma unroll
      for (int step = 0; step < kDepthSteps; ++step) {
        keys[keyGroup][step] =
            loadVector(task.k + key * attention.k.position, (4 * step + quarter) * kVector,
                       attention.depth, key < task.endKey);
      }
#pragma unroll
      for (int slot = 0; slot < 4; ++slot) {
        const Index own = keyOf(keyGroup, slot);
        masks[keyGroup][slot] = task.maskAt(group + slot / 2 * 8, own);
#pragma unroll
        for (int step = 0; slot < 2 && step < kColumnSteps; ++step) {
          values[keyGroup][slot][step] =
              loadVector(task.v + own * attention.v.position, (8 * step + group) * kVector,
                         attention.valueDepth, own < task.endKey);
        }
      }
    }

    float scores[kKeyGroups][4] = {};
    float raised[2] = {greatest[0], greatest[1]};
#pragma unroll
    for (int keyGroup = 0; keyGroup < kKeyGroups; ++keyGroup) {
#pragma unroll
      for (int step = 0; step < kDepthSteps; ++step) {
        const uint4 top = queries[0][step];
        const uint4 bottom = queries[1][step];
        const uint4 key = keys[keyGroup][step];
        multiplyFragments<T>(scores[keyGroup], {top.x, bottom.x, top.y, bottom.y}, key.x, key.y);
        multiplyFragments<T>(scores[keyGroup], {top.z, bottom.z, top.w, bottom.w}, key.z, key.w);
      }
#pragma unroll
      for (int slot = 0; slot < 4; ++slot) {
        float& score = scores[keyGroup][slot];
        score = task.score(score, masks[keyGroup][slot], keyOf(keyGroup, slot));
        raised[slot / 2] = maximum(raised[slot / 2], score);
      }
    }
    float decays[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      raised[half] = combineLanes(raised[half], Greatest(), 1, 4);
      decays[half] = weightOf(greatest[half], raised[half]);
      greatest[half] = raised[half];
      sums[half] *= decays[half];
    }
    unsigned weights[kKeyGroups][2];
#pragma unroll
    for (int index = 0; index < 2 * kKeyGroups; ++index) {
      const int half = index % 2;
      const float low = weightOf(scores[index / 2][2 * half], greatest[half]);
      const float high = weightOf(scores[index / 2][2 * half + 1], greatest[half]);
      sums[half] += low + high;
      weights[index / 2][half] = pairOf<T>(low, high);
    }
#pragma unroll
    for (int index = 0; index < kColumnSteps * kVector; ++index) {
      const int step = index / kVector;
      const int column = index % kVector;
      float (&fragment)[4] = weighted[step][column];
#pragma unroll
      for (int slot = 0; slot < 4; ++slot) fragment[slot] *= decays[slot / 2];
#pragma unroll
      for (int low = 0; low < kKeyGroups; low += 2) {
        const int high = low + 1;
        multiplyFragments<T>(fragment,
                             {weights[low][0], weights[low][1], weights[high][0], weights[high][1]},
                             pairAt(values[low][0][step], values[low][1][step], column),
                             pairAt(values[high][0][step], values[high][1][step], column));
      }
    }
  }

  __shared__ float warpWeighted[kWarps][kQueries][kDepth + 1];
  __shared__ float warpGreatest[kWarps][kQueries];
  __shared__ float warpSums[kWarps][kQueries];
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int row = group + 8 * half;
    const float sum = combineLanes(sums[half], Sum(), 1, 4);
    if (quarter == 0) {
      warpGreatest[warp][row] = greatest[half];
      warpSums[warp][row] = sum;
    }
#pragma unroll
    for (int index = 0; index < kColumnSteps * kVector * 2; ++index) {
      const int step = index / (2 * kVector);
      const int slot = index / kVector % 2;
      warpWeighted[warp][row][(8 * step + 2 * quarter + slot) * kVector + index % kVector] =
          weighted[step][index % kVector][2 * half + slot];
    }
  }
  __syncthreads();
  constexpr int kRowThreads = kThreads / kQueries;
  const int row = threadIdx.x / kRowThreads;
  float overall = lowestOf<float>();
  for (int other = 0; other < kWarps; ++other) overall = maximum(overall, warpGreatest[other][row]);
  float factors[kWarps];
  float sum = 0;
#pragma unroll
  for (int other = 0; other < kWarps; ++other) {
    factors[other] = weightOf(warpGreatest[other][row], overall);
    sum += factors[other] * warpSums[other][row];
  }
#pragma unroll
  for (int start = 0; start < kDepth; start += kRowThreads) {
    const int column = start + threadIdx.x % kRowThreads;
    float total = 0;
#pragma unroll
    for (int other = 0; other < kWarps; ++other)
      total += factors[other] * warpWeighted[other][row][column];
    task.store(row, column, total, sum, overall);
  }
}

/// A block for each `split.parts` blocks of the kernels above, and a thread for each column.
template <typename T>
__global__ void mergeParts(const __grid_constant__ Attention attention, Split split) {
  const Task<T> task(attention, {});
  const int column = threadIdx.x;
  const int depth = attention.valueDepth;
  for (int row = 0; row < kQueries && task.firstQuery + row < attention.queries; ++row) {
    const auto partAt = [&](int part) {
      return split.rowAt(attention, Index{blockIdx.x} * split.parts + part, row);
    };
    float overall = lowestOf<float>();
#pragma unroll 8
    for (int part = 0; part < split.parts; ++part) {
      overall = maximum(overall, partAt(part)[depth + 1]);
    }
    float total = 0;
    float sum = 0;
#pragma unroll 8
    for (int part = 0; part < split.parts; ++part) {
      const float factor = weightOf(partAt(part)[depth + 1], overall);
      total += factor * partAt(part)[column];
      sum += factor * partAt(part)[depth];
    }
    task.store(row, column, total, sum, overall);
  }
}

int64_t blocksOf(const Attention& attention) {
  return attention.batch * attention.heads * divideRoundingUp(attention.queries, kQueries);
}

/// For a kernel whose blocks take so many keys at a step.
int partsOf(const Attention& attention, int stepKeys) {
  // A step takes about as long as memory needs to answer, and merging takes a few of those.
  constexpr int64_t kFewSteps = 4;
  constexpr int64_t kMostParts = 16;
  constexpr int64_t kEnoughBlocks = 264;
  const int64_t steps = divideRoundingUp(attention.keys, stepKeys);
  if (!attention.maySplitKeys || steps <= kFewSteps) return 1;
  const int64_t room = kEnoughBlocks / std::max<int64_t>(blocksOf(attention), 1);
  return static_cast<int>(std::clamp<int64_t>(std::min(steps, room), 1, kMostParts));
}

template <typename T>
void launchInParts(const Context& context, void (*kernel)(Attention, Split),
                   const Attention& attention, int stepKeys, size_t sharedBytes = 0) {
  const Split split{partsOf(attention, stepKeys), reinterpret_cast<float*>(context.scratch)};
  const int64_t blocks = blocksOf(attention);
  launch(context, {blocks * split.parts, kThreads, sharedBytes}, kernel, attention, split);
  if (split.parts == 1 || attention.valueDepth == 0) return;
  launch(context, {blocks, attention.valueDepth}, mergeParts<T>, attention, split);
}

bool hasVectorRows(const Attention& attention) {
  int64_t misaligned = attention.depth | attention.valueDepth;
  for (const HeadRows& rows : {attention.q, attention.k, attention.v}) {
    misaligned |=
        reinterpret_cast<intptr_t>(rows.data) / 2 | rows.batch | rows.head | rows.position;
  }
  return misaligned % kVector == 0;
}

}  // namespace

int64_t attentionScratchBytes(const Attention& attention) {
  const int parts = partsOf(attention, kKeys);
  if (parts == 1) return 0;
  return blocksOf(attention) * parts * kQueries * (attention.valueDepth + 2) * sizeof(float);
}

void attend(const Context& context, const Attention& attention) {
  const int deepest = std::max(attention.depth, attention.valueDepth);
  withFloatType(attention.type, [&]<typename T>(T) {
    if constexpr (kIsHalf<T>) {
      if (deepest <= 128 && hasVectorRows(attention)) {
        return launchInParts<T>(
            context, deepest <= 64 ? attendOnTensorCores<T, 64> : attendOnTensorCores<T, 128>,
            attention, kWarps * kKeys);
      }
    }
    if constexpr (!kIsSame<T, double>) {
      auto* kernel = attendPlainly<T, Attention::kMaxDepth / kWarpThreads>;
      if constexpr (kIsSame<T, float>) {
        if (deepest <= 2 * kWarpThreads) kernel = attendPlainly<T, 2>;
      }
      const auto bytesFor = [](int depth) {
        return sizeof(float) * (kQueries + 2 * kKeys) * (depth + 1);
      };
      // Should this fail, so does the launch.
      cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                           static_cast<int>(bytesFor(Attention::kMaxDepth)));
      launchInParts<T>(context, kernel, attention, kKeys, bytesFor(deepest));
    }
  });
}

}  // namespace rlx::cuda
