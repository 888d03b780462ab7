#include <cfloat>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/random.h"
#include "kernels/philox.h"

namespace rlx::cuda {
namespace {

__global__ void countExecution(RandomStream stream) {
  ++*stream.executions;
}

/// An earlier kernel has counted this execution.
__device__ RandomSource sourceOf(const RandomStream& stream) {
  return {philoxKey(*stream.sessionSeed, stream.nodeSeed), stream.number, *stream.executions - 1};
}

template <typename T>
__global__ void fill(RandomStream stream, bool normal, T* y, Index length) {
  constexpr int kDraws = sizeof(PhiloxWords) / sizeof(T);
  const Index first = threadNumber() * kDraws;
  if (first >= length) return;
  const PhiloxWords words = sourceOf(stream).words(threadNumber());
  T draws[kDraws];
  if constexpr (kIsSame<T, double>) {
    draws[0] = unitDouble(words.word0, words.word1);
    draws[1] = unitDouble(words.word2, words.word3);
  } else {
    draws[0] = unitFloat(words.word0);
    draws[1] = unitFloat(words.word1);
    draws[2] = unitFloat(words.word2);
    draws[3] = unitFloat(words.word3);
  }
  for (int pair = 0; normal && pair < kDraws; pair += 2) {
    const T radius = sqrt(-2 * log(1 - draws[pair]));
    const T halfTurns = 2 * draws[pair + 1];
    draws[pair] = radius * cospi(halfTurns);
    draws[pair + 1] = radius * sinpi(halfTurns);
  }
  for (int index = 0; index < kDraws; ++index) {
    if (first + index < length) y[first + index] = draws[index];
  }
}

// Sample first finds the greatest logit of each segment, with the whole device. One block then
// takes a row, and looks only into the segments that can hold one of its top k.

using Mass = unsigned long long;
constexpr int kSegment = 2 * kWarpThreads;
constexpr int kRowThreads = 1024;
constexpr int kRowWarps = kRowThreads / kWarpThreads;
constexpr int64_t kMostRowBlocks = 264;

/// NaN counts as -inf.
__device__ float logitAt(const SampleOperands& operands, SampleShape shape, Index row,
                         Index token) {
  if (token >= shape.vocabulary) return lowestOf<float>();
  return fmaxf(loadFloatAs<float>(operands.type, operands.logits, row * shape.vocabulary + token),
               lowestOf<float>());
}

__global__ void findSegmentMaxima(RandomStream stream, SampleShape shape, SampleOperands operands,
                                  Index segments, float* maxima) {
  if (threadNumber() == 0) ++*stream.executions;
  const Index task = threadNumber() / kWarpThreads;
  if (task >= shape.rows * segments) return;
  Index row = task;
  const Index token = takeRemainder(row, segments) * kSegment + threadIdx.x % kWarpThreads;
  const float greatest = combineLanes(maximum(logitAt(operands, shape, row, token),
                                              logitAt(operands, shape, row, token + kWarpThreads)),
                                      Greatest());
  if (threadIdx.x % kWarpThreads == 0) maxima[task] = greatest;
}

/// Gives each warp's `value` a lane of every warp.
template <typename T>
__device__ T spreadOverLanes(T value) {
  static_assert(kRowWarps == kWarpThreads);
  __shared__ T ofWarps[kRowWarps];
  __syncthreads();
  if (threadIdx.x % kWarpThreads == 0) ofWarps[threadIdx.x / kWarpThreads] = value;
  __syncthreads();
  return ofWarps[threadIdx.x % kWarpThreads];
}

/// Calls `visit(index, sum of the values before, value)` for each index, and returns the whole sum.
/// What the visits write is visible to the block afterwards.
template <typename T, typename ValueOf, typename Visit>
__device__ T scanInOrder(Index count, const ValueOf& valueOf, const Visit& visit) {
  const int warp = threadIdx.x / kWarpThreads;
  const int lane = threadIdx.x % kWarpThreads;
  const Index share = (count + kRowThreads - 1) / kRowThreads * kWarpThreads;
  const Index begin = warp * share;
  const Index end = minimum(count, begin + share);
  T own = 0;
#pragma unroll 4
  for (Index index = begin + lane; index < end; index += kWarpThreads) own += valueOf(index);
  const T ofWarp = spreadOverLanes(combineLanes(own, Sum()));
  const T throughWarp = scanLanes(ofWarp, Sum());
  T before = __shfl_sync(kWholeWarp, throughWarp - ofWarp, warp);
  for (Index start = begin; start < end; start += kWarpThreads) {
    const T value = start + lane < end ? valueOf(start + lane) : 0;
    const T through = before + scanLanes(value, Sum());
    if (start + lane < end) visit(start + lane, through - value, value);
    before = __shfl_sync(kWholeWarp, through, kWarpThreads - 1);
  }
  __syncthreads();
  return __shfl_sync(kWholeWarp, throughWarp, kWarpThreads - 1);
}

struct Cut {
  float value;
  Mass above;  ///< Of the greater values.
};

constexpr int kFewValues = 128;
constexpr int kLanesPerValue = kRowThreads / kFewValues;

/// As findCut, by comparing every value with every other.
template <typename MassOf>
__device__ Cut findCutAmongFew(const float* values, int count, Mass target, const MassOf& massOf) {
  __shared__ Cut cut;
  const int position = threadIdx.x / kLanesPerValue;
  const float own = position < count ? values[position] : 0;
  Mass above = 0;
  Mass through = 0;
#pragma unroll 4
  for (int other = threadIdx.x % kLanesPerValue; other < count; other += kLanesPerValue) {
    const float value = values[other];
    if (value > own) above += massOf(value);
    if (value > own || (value == own && other <= position)) through += massOf(value);
  }
  above = combineLanes(above, Sum(), 1, kLanesPerValue);
  through = combineLanes(through, Sum(), 1, kLanesPerValue);
  __syncthreads();
  const bool crosses = through >= target && through - massOf(own) < target;
  if (position < count && crosses && threadIdx.x % kLanesPerValue == 0) cut = {own, above};
  __syncthreads();
  return cut;
}

/// The greatest value at which the mass of the values from it up reaches `target`, which lies
/// between 1 and the whole mass. It fixes a byte of that value's key in each pass.
template <typename MassOf>
__device__ Cut findCut(const float* values, Index count, Mass target, const MassOf& massOf) {
  if (count <= kFewValues) return findCutAmongFew(values, static_cast<int>(count), target, massOf);
  constexpr int kDigits = 256;
  constexpr int kDigitsPerLane = kDigits / kWarpThreads;
  constexpr unsigned kSign = 0x80000000;
  // In two words, as shared memory has only 32-bit atomic addition.
  __shared__ unsigned low[kDigits];
  __shared__ unsigned high[kDigits];
  __shared__ unsigned chosenKey;
  __shared__ Mass chosenAbove;
  unsigned key = 0;
  Mass above = 0;
  for (int shift = 24; shift >= 0; shift -= 8) {
    if (threadIdx.x < kDigits) low[threadIdx.x] = high[threadIdx.x] = 0;
    __syncthreads();
    for (Index index = threadIdx.x; index < count; index += kRowThreads) {
      const unsigned bits = __float_as_uint(values[index]);
      const unsigned own = (bits & kSign) != 0 ? ~bits : bits | kSign;
      if ((own ^ key) >> shift >= kDigits) continue;
      const unsigned digit = own >> shift & (kDigits - 1);
      const Mass mass = massOf(values[index]);
      const Mass carried = (mass + atomicAdd(low + digit, static_cast<unsigned>(mass))) >> 32;
      if (carried != 0) atomicAdd(high + digit, static_cast<unsigned>(carried));
    }
    __syncthreads();
    if (threadIdx.x < kWarpThreads) {
      const int top = kDigits - 1 - threadIdx.x * kDigitsPerLane;
      const auto massAt = [&](int digit) { return Mass{high[digit]} << 32 | low[digit]; };
      Mass own = 0;
      for (int step = 0; step < kDigitsPerLane; ++step) own += massAt(top - step);
      Mass before = above + scanLanes(own, Sum()) - own;
      for (int step = 0; step < kDigitsPerLane; before += massAt(top - step++)) {
        if (before >= target || before + massAt(top - step) < target) continue;
        chosenKey = key | static_cast<unsigned>(top - step) << shift;
        chosenAbove = before;
      }
    }
    __syncthreads();
    key = chosenKey;
    above = chosenAbove;
  }
  return {__uint_as_float((key & kSign) != 0 ? key ^ kSign : ~key), above};
}

__device__ float kthGreatest(const float* values, Index count, Index k) {
  return findCut(values, count, k, [](float /*value*/) { return Mass{1}; }).value;
}

/// A block's part of the scratch. Each array has room for a row.
struct Candidates {
  Mass* sums;
  float* values;
  unsigned* tokens;
  unsigned* segments;
  unsigned count = 0;
};

/// Lists the tokens whose logits reach `floor`, in order.
__device__ void collect(const SampleOperands& operands, SampleShape shape, Index row,
                        const float* maxima, Index segments, float floor, Candidates& list) {
  const auto listed = scanInOrder<unsigned>(
      segments, [&](Index segment) { return maxima[segment] >= floor ? 1U : 0U; },
      [&](Index segment, unsigned place, unsigned counts) {
        if (counts != 0) list.segments[place] = static_cast<unsigned>(segment);
      });
  const auto tokenAt = [&](Index index) {
    return list.segments[index / kSegment] * kSegment + static_cast<unsigned>(index % kSegment);
  };
  list.count = scanInOrder<unsigned>(
      Index{listed} * kSegment,
      [&](Index index) { return logitAt(operands, shape, row, tokenAt(index)) >= floor ? 1U : 0U; },
      [&](Index index, unsigned place, unsigned counts) {
        if (counts == 0) return;
        list.tokens[place] = tokenAt(index);
        list.values[place] = logitAt(operands, shape, row, tokenAt(index));
      });
}

/// Turns the listed logits into running sums of the weights that are kept, and returns the last.
__device__ Mass weigh(const SampleOperands& operands, float temperature, float greatest,
                      float floor, float unitMass, const Candidates& list) {
  const auto massOf = [&](float weight) { return static_cast<Mass>(weight * unitMass); };
  const float inverse = fmaxf(1 / temperature, FLT_MIN);
  Mass total = 0;
  for (Index index = threadIdx.x; index < list.count; index += kRowThreads) {
    const float logit = list.values[index];
    const float weight = logit == greatest ? 1 : expf((logit - greatest) * inverse);
    list.values[index] = logit >= floor ? weight : 0;
    total += massOf(list.values[index]);
  }
  total = combineLanes(spreadOverLanes(combineLanes(total, Sum())), Sum());

  if (*operands.topP < 1) {
    // Rounded as top_p itself was, as on the CPU.
    const auto wanted = static_cast<float>(fmaxf(*operands.topP, 0) * static_cast<double>(total));
    const Mass target = minimum(maximum(static_cast<Mass>(wanted), Mass{1}), total);
    const Cut cut = findCut(list.values, list.count, target, massOf);
    const Mass ties = (target - cut.above + massOf(cut.value) - 1) / massOf(cut.value);
    scanInOrder<unsigned>(
        list.count, [&](Index index) { return list.values[index] == cut.value ? 1U : 0U; },
        [&](Index index, unsigned earlier, unsigned isTie) {
          if (isTie != 0 ? earlier >= ties : list.values[index] < cut.value) list.values[index] = 0;
        });
  }
  const float least = operands.minP != nullptr ? fminf(fmaxf(*operands.minP, 0), 1) : 0;
  return scanInOrder<Mass>(
      list.count,
      [&](Index index) { return list.values[index] < least ? 0 : massOf(list.values[index]); },
      [&](Index index, Mass before, Mass own) { list.sums[index] = before + own; });
}

__device__ Index firstAbove(const Mass* sums, Index count, Mass target) {
  Index low = 0;
  for (Index high = count - 1; low < high;) {
    const Index middle = (low + high) / 2;
    if (sums[middle] > target) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

struct SampleScratch {
  SampleScratch(SampleShape shape, std::byte* start)
      : segments(divideRoundingUp(shape.vocabulary, kSegment)),
        blocks(std::min(shape.rows, kMostRowBlocks)),
        arraysOffset(roundUp(shape.rows * segments * sizeof(float), sizeof(Mass))),
        blockBytes(segments * (kSegment * (sizeof(Mass) + 2 * sizeof(float)) + sizeof(Mass))),
        memory(start) {}

  __host__ __device__ float* maxima() const { return reinterpret_cast<float*>(memory); }
  __device__ Candidates ofBlock() const {
    const Index room = segments * kSegment;
    auto* sums = reinterpret_cast<Mass*>(memory + arraysOffset + blockIdx.x * blockBytes);
    auto* words = reinterpret_cast<unsigned*>(sums + room);
    return {sums, reinterpret_cast<float*>(words), words + room, words + 2 * room};
  }

  Index segments;
  Index blocks;
  Index arraysOffset;
  Index blockBytes;
  std::byte* memory;
};

__global__ __launch_bounds__(kRowThreads) void sampleRows(RandomStream stream, SampleShape shape,
                                                          SampleOperands operands,
                                                          SampleScratch scratch, float unitMass,
                                                          Reporter reporter) {
  Candidates list = scratch.ofBlock();
  const Index k = *operands.topK;
  const RandomSource source = sourceOf(stream);
  for (Index row = blockIdx.x; row < shape.rows; row += gridDim.x) {
    const float temperature = operands.temperature[operands.hasRowTemperatures ? row : 0];
    const bool isGreedy = !(temperature > 0);
    const float* maxima = scratch.maxima() + row * scratch.segments;
    float greatest = lowestOf<float>();
    for (Index segment = threadIdx.x; segment < scratch.segments; segment += kRowThreads) {
      greatest = maximum(greatest, maxima[segment]);
    }
    __shared__ float groupMaxima[kFewValues];
    greatest = combineLanes(greatest, Greatest(), 1, kLanesPerValue);
    if (threadIdx.x % kLanesPerValue == 0) groupMaxima[threadIdx.x / kLanesPerValue] = greatest;
    greatest = combineLanes(spreadOverLanes(combineLanes(greatest, Greatest())), Greatest());

    float floor = isGreedy || greatest > FLT_MAX ? fmaxf(greatest, -FLT_MAX) : -FLT_MAX;
    if (floor < greatest && k > 0 && k < scratch.segments) {
      // The k-th greatest of any k or more disjoint groups is a floor, and fewer are quicker.
      const bool usesGroups = k <= kFewValues / 2 && scratch.segments >= kRowThreads;
      floor = fmaxf(floor, usesGroups ? kthGreatest(groupMaxima, kFewValues, k)
                                      : kthGreatest(maxima, scratch.segments, k));
    }
    collect(operands, shape, row, maxima, scratch.segments, floor, list);
    if (list.count == 0 && threadIdx.x == 0) report(reporter, Fault::NoCandidate);
    Mass total = 0;
    if (list.count > 0 && !isGreedy) {
      if (k > 0 && k < list.count) floor = kthGreatest(list.values, list.count, k);
      total = weigh(operands, temperature, greatest, floor, unitMass, list);
    }
    for (Index draw = threadIdx.x; draw < shape.draws; draw += kRowThreads) {
      const auto target =
          static_cast<Mass>(operands.rows.unit(source, row, draw, shape.draws) * total);
      const Index place =
          total > 0 ? firstAbove(list.sums, list.count, minimum(target, total - 1)) : 0;
      operands.tokens[row * shape.draws + draw] = list.count > 0 ? list.tokens[place] : 0;
    }
  }
}

}  // namespace

void fillRandom(const Context& context, RandomStream stream, bool normal, ElementType type, void* y,
                int64_t length) {
  launch(context, {1, 1}, countExecution, stream);
  const Grid grid = gridFor(divideRoundingUp(length * elementSize(type), sizeof(PhiloxWords)));
  if (type == ElementType::Float64) {
    launch(context, grid, fill<double>, stream, normal, static_cast<double*>(y), Index{length});
  } else {
    launch(context, grid, fill<float>, stream, normal, static_cast<float*>(y), Index{length});
  }
}

int64_t sampleScratchBytes(SampleShape shape) {
  const SampleScratch scratch(shape, nullptr);
  return scratch.arraysOffset + scratch.blocks * scratch.blockBytes;
}

void sample(const Context& context, RandomStream stream, SampleShape shape,
            SampleOperands operands) {
  const SampleScratch scratch(shape, context.scratch);
  // The mass of a weight of 1: as large as leaves a row's sum inside 62 bits.
  const auto unitMass = static_cast<float>((int64_t{1} << 62) / powerOfTwoFrom(shape.vocabulary));
  launch(context, gridFor(std::max<int64_t>(shape.rows * scratch.segments * kWarpThreads, 1)),
         findSegmentMaxima, stream, shape, operands, scratch.segments, scratch.maxima());
  launch(context, {scratch.blocks, kRowThreads}, sampleRows, stream, shape, operands, scratch,
         unitMass, context.reporter);
}

}  // namespace rlx::cuda
