#include "kernels/cpu/random/sample.h"

#include <algorithm>
#include <atomic>
#include <functional>
#include <span>

#include "kernels/cpu/elementwise/convert.h"
#include "kernels/cpu/ordering/candidates.h"
#include "kernels/cpu/reduction/common.h"

namespace rlx::cpu {
namespace {

constexpr int kArrayCount = 5;
constexpr float kLowest = std::numeric_limits<float>::lowest();

/// Of the logits that are not masked; the lowest number if there are no more than k.
float kthGreatest(const float* logits, int64_t length, int64_t k, float* spare) {
  float* end = std::copy_if(logits, logits + length, spare, [](float x) { return x >= kLowest; });
  if (end - spare <= k) return kLowest;
  std::nth_element(spare, spare + k - 1, end, std::greater<>());
  return spare[k - 1];
}

/// The first position at which the running sum of the weights exceeds `unit` of their total.
int64_t invertDistribution(const float* weights, int64_t length, const double* sums, double unit) {
  const int64_t blocks = divideRoundingUp(length, kWeightBlock);
  // The product is under the total, even after rounding, so some block's sum exceeds it.
  const double target = unit * sums[blocks - 1];
  const int64_t block = std::upper_bound(sums, sums + blocks, target) - sums;
  const int64_t end = std::min(length, (block + 1) * kWeightBlock);
  double sum = block > 0 ? sums[block - 1] : 0;
  for (int64_t position = block * kWeightBlock; position < end; ++position) {
    sum += weights[position];
    if (sum > target) return position;
  }
  // The block's sum was rounded up, past that of its weights one by one.
  int64_t position = end - 1;
  while (weights[position] == 0) --position;
  return position;
}

}  // namespace

Sample::Sample(Isa isa, ElementType type, SampleShape shape)
    : kernels_(weightKernels(isa)),
      type_(type),
      shape_(shape),
      arrayBytes_(alignedBytes(shape.vocabulary + kSparePadding, sizeof(float))),
      rowsPerTask_(
          evenPart(shape.rows, kTaskElements / (4 * shape.vocabulary + 512 * (shape.draws + 1)))) {}

int64_t Sample::scratchBytes(int workers) const {
  return (shape_.rows > rowsPerTask_ ? workers : 1) * kArrayCount * arrayBytes_;
}

Sample::Arrays Sample::arraysOf(const Context& context, int worker) const {
  std::byte* start = context.scratch + worker * (kArrayCount * arrayBytes_);
  return {.widened = reinterpret_cast<float*>(start),
          .weights = reinterpret_cast<float*>(start + arrayBytes_),
          .spare = reinterpret_cast<float*>(start + 2 * arrayBytes_),
          .positions = reinterpret_cast<uint32_t*>(start + 3 * arrayBytes_),
          .sums = reinterpret_cast<double*>(start + 4 * arrayBytes_)};
}

bool Sample::sampleRow(Isa isa, SampleOptions options, RandomSource source, const float* logits,
                       int64_t row, int64_t* tokens, const Arrays& arrays) const {
  if (options.rowTemperatures != nullptr) options.temperature = options.rowTemperatures[row];
  const bool isGreedy = !(options.temperature > 0);
  const int64_t k = isGreedy ? 1 : options.topK;
  int64_t length = shape_.vocabulary;
  const bool isFiltered = canFilter(length, k);
  if (isFiltered) {
    length = findCandidates(isa, logits, length, {.k = k, .allTies = !isGreedy, .floor = kLowest},
                            arrays.spare, arrays.positions);
    for (int64_t index = 0; index < length; ++index) {
      arrays.weights[index] = logits[arrays.positions[index]];
    }
    logits = arrays.weights;
  }
  const auto tokenAt = [&](int64_t index) { return isFiltered ? arrays.positions[index] : index; };
  const float greatest = kernels_.greatest(logits, length);
  if (greatest < kLowest) return false;
  if (isGreedy) {
    std::fill_n(tokens, shape_.draws,
                tokenAt(std::find(logits, logits + length, greatest) - logits));
    return true;
  }

  float floor = k > 0 && k < length ? kthGreatest(logits, length, k, arrays.spare) : kLowest;
  if (greatest > std::numeric_limits<float>::max()) floor = greatest;
  // Kept positive, as a difference of logits may overflow and must not be multiplied by zero.
  const float inverse = std::max(1 / options.temperature, std::numeric_limits<float>::min());
  const double total = kernels_.weigh(logits, length, greatest, floor, inverse, arrays.weights);
  if (options.topP < 1) {
    kernels_.keepNucleus(arrays.weights, length, total, std::max(options.topP, 0.0F), arrays.spare);
  }
  if (options.minP > 0) {
    const float least = std::min(options.minP, 1.0F);
    for (float& weight : std::span(arrays.weights, length)) weight = weight < least ? 0 : weight;
  }
  kernels_.accumulate(arrays.weights, length, arrays.sums);
  for (int64_t draw = 0; draw < shape_.draws; ++draw) {
    const double unit = options.rows.unit(source, row, draw, shape_.draws);
    tokens[draw] = tokenAt(invertDistribution(arrays.weights, length, arrays.sums, unit));
  }
  return true;
}

bool Sample::run(const Context& context, SampleOptions options, RandomSource source,
                 const void* logits, int64_t* tokens) const {
  std::atomic<bool> succeeded = true;
  parallelFor(context, divideRoundingUp(shape_.rows, rowsPerTask_), [&](int64_t task, int worker) {
    const Arrays arrays = arraysOf(context, worker);
    const int64_t end = std::min(shape_.rows, (task + 1) * rowsPerTask_);
    for (int64_t row = task * rowsPerTask_; row < end; ++row) {
      const void* values = advance(logits, row * shape_.vocabulary, type_);
      if (type_ != ElementType::Float32) {
        convert(context.isa, type_, values, ElementType::Float32, arrays.widened,
                shape_.vocabulary);
        values = arrays.widened;
      }
      if (!sampleRow(context.isa, options, source, static_cast<const float*>(values), row,
                     tokens + row * shape_.draws, arrays)) {
        succeeded.store(false, std::memory_order_relaxed);
      }
    }
  });
  return succeeded.load(std::memory_order_relaxed);
}

}  // namespace rlx::cpu
