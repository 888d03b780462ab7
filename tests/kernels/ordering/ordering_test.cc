#include <numeric>

#include "kernels/cpu/ordering/arg_reduce.h"
#include "kernels/cpu/ordering/histogram.h"
#include "kernels/cpu/ordering/top_k.h"
#include "tests/support/axis_harness.h"

namespace rlx::testing {
namespace {

using enum ElementType;

bool isBelow(double a, double b) {
  return std::isnan(b) ? !std::isnan(a) : a < b;
}

Numbers sortedPositions(const Numbers& line, bool descending) {
  Numbers positions(line.size());
  std::iota(positions.begin(), positions.end(), 0);
  std::ranges::stable_sort(positions, [&](size_t a, size_t b) {
    return descending ? isBelow(line[b], line[a]) : isBelow(line[a], line[b]);
  });
  return positions;
}

void checkTopK(ElementType type, AxisShape shape, int64_t k, const Numbers& x) {
  const TypedArray input(type, x);
  for (const bool descending : {false, true}) {
    INFO(describe(type, shape) << ", k " << k << ", descending " << descending);
    const Numbers positions = mapLines(
        x, shape, k, [&](const Numbers& line) { return sortedPositions(line, descending); });
    const Numbers sorted = mapLines(x, shape, k, [&](Numbers line) {
      std::ranges::sort(line, isBelow);
      if (descending) std::ranges::reverse(line);
      return line;
    });
    checkEverywhere(positions, 0, 0, [&](const cpu::Context& context) {
      const TypedArray values(type, std::ssize(sorted));
      const TypedArray indices(Int64, std::ssize(sorted));
      runWithScratch(cpu::TopK(type, shape, k, descending), context, input.data(), values.data(),
                     static_cast<int64_t*>(indices.data()));
      checkClose(values.numbers(), sorted);
      return indices.numbers();
    });
  }
}

/// With many ties, and for a float type both zeros, both infinities and NaN of either sign.
Numbers awkwardNumbers(ElementType type, int64_t count) {
  Numbers x = randomNumbers(isUnsignedInteger(type) || type == Bool ? Uint8 : Int8, count, -20, 20);
  const Numbers special{kNan, -0.0, kInf, -kInf, -kNan};
  for (int64_t index = 3; isFloat(type) && index < count; index += 97)
    x[index] = special[index % 5];
  return TypedArray(type, x).numbers();
}

TEST_CASE("top-k and sort match a stable sort on every kind of shape") {
  for (const AxisShape shape : kindsOfShape()) {
    if (countOf(shape) > 25000) continue;
    const Numbers x = randomNumbers(Float32, countOf(shape), -1, 1);
    for (const int64_t k : {int64_t{1}, shape.axis / 3, shape.axis})
      checkTopK(Float32, shape, k, x);
  }
  checkTopK(Float32, {4, 5003, 1}, 50, randomNumbers(Float32, 20012, -1, 1));
  checkTopK(Float32, {2, 1000, 1}, 200, randomNumbers(Float32, 2000, -1, 1));
}

TEST_CASE("top-k orders ties, zeros and NaN alike for every type") {
  for (const ElementType type :
       {Float32, Float16, Bfloat16, Float64, Int8, Uint8, Int16, Int32, Uint32, Int64, Bool}) {
    for (const AxisShape shape : {AxisShape{2, 700, 1}, {2, 40, 3}, {3, 30, 11}}) {
      for (const int64_t k : {int64_t{0}, int64_t{9}, shape.axis}) {
        checkTopK(type, shape, k, awkwardNumbers(type, countOf(shape)));
      }
    }
  }
}

TEST_CASE("the threshold of top-k is safe on sorted, constant and nearly equal rows") {
  const AxisShape shape{1, 999, 1};
  Numbers ramp(999);
  std::iota(ramp.begin(), ramp.end(), 0);
  checkTopK(Float32, shape, 20, ramp);
  for (const double value : {1.0, kInf, -kInf, kNan}) {
    checkTopK(Float32, shape, 20, Numbers(999, value));
  }
  // These are all one float32.
  checkTopK(Int64, shape, 20, randomNumbers(Int64, 999, 0x1p50, 0x1p50 + 500));
  checkTopK(Float64, shape, 20, randomNumbers(Float64, 999, 1, 1 + 1e-10));
}

void checkArgReduce(ElementType type, AxisShape shape, const Numbers& x) {
  const TypedArray input(type, x);
  for (const int flags : {0, 1, 2, 3}) {
    INFO(describe(type, shape) << ", flags " << flags);
    const cpu::ArgReduceOptions options{.greatest = (flags & 1) != 0,
                                        .lastIndex = (flags & 2) != 0};
    const double sign = options.greatest ? 1 : -1;
    const Numbers expected = mapLines(x, shape, 1, [&](const Numbers& line) {
      size_t best = 0;
      for (size_t index = 1; index < line.size(); ++index) {
        const double value = sign * line[index];
        const double held = sign * line[best];
        if (options.lastIndex ? !isBelow(value, held) : isBelow(held, value)) best = index;
      }
      return Numbers{double(best)};
    });
    checkEverywhere(expected, 0, 0, [&](const cpu::Context& context) {
      const TypedArray y(Int64, std::ssize(expected));
      cpu::argReduce(context, options, type, shape, input.data(), static_cast<int64_t*>(y.data()));
      return y.numbers();
    });
  }
}

TEST_CASE("arg-reductions pick the first or last extreme, and NaN before any number") {
  for (const AxisShape shape : kindsOfShape()) {
    checkArgReduce(Float32, shape, randomNumbers(Int16, countOf(shape), -500, 500));
    checkArgReduce(Float32, shape, awkwardNumbers(Float32, countOf(shape)));
  }
  for (const ElementType type : {Float16, Float64, Int8, Uint8, Int32, Int64, Uint64}) {
    checkArgReduce(type, {5, 60, 3}, awkwardNumbers(type, 900));
  }
  checkArgReduce(Float32, {1, 5, 3}, Numbers(15, -kInf));
}

void checkHistogram(ElementType type, cpu::HistogramOptions options, const Numbers& x,
                    const Numbers& expected) {
  const TypedArray input(type, x);
  checkEverywhere(expected, 0, 0, [&](cpu::Context context) {
    const Guarded<std::byte> scratch(
        cpu::histogramScratchBytes(options.bins, context.workerCount()));
    context.scratch = scratch.data();
    const TypedArray counts(Int64, options.bins);
    cpu::histogram(context, options, type, input.data(), std::ssize(x),
                   static_cast<int64_t*>(counts.data()));
    return counts.numbers();
  });
}

TEST_CASE("a histogram includes its upper bound, and drops NaN and what is outside") {
  checkHistogram(Float32, {4, 0, 2}, {0, 0.5, 0.49, 2, 2.1, -0.1, kNan, kInf, 1.5}, {2, 1, 0, 2});
  checkHistogram(Float32, {3, 1, 1}, {1, 1.5, 0.4}, {0, 1, 1});
  checkHistogram(Float64, {2, 0, 1}, {}, {0, 0});
  Numbers cycle(50000);
  for (size_t index = 0; index < cycle.size(); ++index) cycle[index] = double(index % 10);
  checkHistogram(Uint8, {3, 0, 9}, cycle, {15000, 15000, 20000});
}

TEST_CASE("a value on a rounded edge falls in the bin that the edge opens") {
  checkHistogram(Float32, {10, 0, 1}, {0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9},
                 Numbers(10, 1));
}

}  // namespace
}  // namespace rlx::testing
