#include <numeric>

#include "kernels/cpu/reduction/cumulative.h"
#include "kernels/cpu/reduction/norm.h"
#include "kernels/cpu/reduction/softmax.h"
#include "tests/support/axis_harness.h"

namespace rlx::testing {
namespace {

using enum ElementType;

double toleranceOf(ElementType type) {
  if (!isFloat(type)) return 0;
  return type == Float64 ? 1e-11 : type == Float32 ? 4e-6 : 1e-3;
}

/// Runs the kernel that `make(isa)` gives, out of place and in place.
template <typename Make>
void checkLineMap(ElementType type, const Numbers& x, const Numbers& expected, double relative,
                  double absolute, const Make& make) {
  checkEverywhere(expected, relative, absolute, [&](const cpu::Context& context) {
    const TypedArray input(type, x);
    const TypedArray y(type, std::ssize(x));
    const TypedArray& target = context.workers != nullptr ? input : y;
    runWithScratch(make(context.isa), context, input.data(), target.data());
    return target.numbers();
  });
}

void checkSoftmax(ElementType type, AxisShape shape, const Numbers& x) {
  INFO(describe(type, shape));
  for (const bool logarithm : {false, true}) {
    const Numbers expected = mapLines(x, shape, shape.axis, [&](Numbers line) {
      const double greatest = *std::ranges::max_element(line);
      double sum = 0;
      for (const double value : line) sum += std::exp(value - greatest);
      for (double& value : line) {
        value = logarithm ? value - greatest - std::log(sum) : std::exp(value - greatest) / sum;
      }
      return line;
    });
    const double tolerance = toleranceOf(type);
    checkLineMap(type, x, expected, tolerance, logarithm || type == Float16 ? tolerance : 0,
                 [&](cpu::Isa isa) { return cpu::Softmax(isa, logarithm, type, shape); });
  }
}

TEST_CASE("softmax matches float64 on every kind of shape") {
  for (const AxisShape shape : kindsOfShape()) {
    for (const ElementType type : {Float32, Float16, Float64}) {
      if (type != Float32 && countOf(shape) > 25000) continue;
      checkSoftmax(type, shape, randomNumbers(type, countOf(shape), 990, 1000));
    }
  }
  checkSoftmax(Float16, {300, 500, 1}, randomNumbers(Float16, 150000, -3, 3));
}

TEST_CASE("softmax gives masked elements no weight, and keeps NaN to its own line") {
  for (const AxisShape shape :
       {AxisShape{9, 11, 1}, {9, 3, 1}, {1, 11, 9}, {1, 70, 2}, {1, 50000, 1}}) {
    Numbers x = randomNumbers(Float32, countOf(shape), -3, 3);
    x[1] = -kInf;
    x[13] = kNan;
    x[25] = kInf;
    checkSoftmax(Float32, shape, x);
    checkSoftmax(Float32, shape, Numbers(x.size(), -kInf));
  }
}

TEST_CASE("softmax of a long row, whole parts of which are masked") {
  Numbers x = randomNumbers(Float32, 120000, -3, 3);
  std::fill_n(x.begin(), 40000, -kInf);
  checkSoftmax(Float32, {2, 60000, 1}, x);
}

Numbers scanLine(cpu::CumulativeOptions options, double total, Numbers line) {
  if (options.reverse) std::ranges::reverse(line);
  for (double& value : line) {
    const double before = total;
    if (options.reduction == Reduction::Sum) total += value;
    if (options.reduction == Reduction::Product) total *= value;
    if (options.reduction == Reduction::Max && (value > total || std::isnan(value))) total = value;
    value = options.exclusive ? before : total;
  }
  if (options.reverse) std::ranges::reverse(line);
  return line;
}

void checkCumulative(Reduction reduction, double identity, ElementType type, AxisShape shape,
                     const Numbers& x) {
  for (const int flags : {0, 1, 2, 3}) {
    INFO(describe(type, shape) << ", reduction " << int(reduction) << ", flags " << flags);
    const cpu::CumulativeOptions options{reduction, (flags & 1) != 0, (flags & 2) != 0};
    const Numbers expected = mapLines(x, shape, shape.axis, [&](const Numbers& line) {
      return scanLine(options, identity, line);
    });
    checkLineMap(type, x, expected, 4 * toleranceOf(type), 0,
                 [&](cpu::Isa isa) { return cpu::Cumulative(isa, options, type, shape); });
  }
}

TEST_CASE("running sums match float64 on every kind of shape") {
  for (const AxisShape shape : kindsOfShape()) {
    checkCumulative(Reduction::Sum, 0, Float32, shape,
                    randomNumbers(Float32, countOf(shape), 0, 1));
  }
}

TEST_CASE("running sums, products and maxima work on every compute type") {
  for (const AxisShape shape : {AxisShape{3, 37, 1}, {20, 3, 1}, {2, 9, 19}, {1, 9, 2}}) {
    const int64_t count = countOf(shape);
    for (const ElementType type : {Float16, Float32, Float64}) {
      Numbers x = randomNumbers(type, count, 0.8, 1.2);
      checkCumulative(Reduction::Product, 1, type, shape, x);
      x[count / 2] = kNan;
      checkCumulative(Reduction::Max, -kInf, type, shape, x);
    }
    checkCumulative(Reduction::Max, -128, Int8, shape, randomNumbers(Int8, count, -99, 99));
    checkCumulative(Reduction::Max, 0, Uint64, shape, randomNumbers(Uint64, count, 0, 1.8e19));
    checkCumulative(Reduction::Sum, 0, Int32, shape, randomNumbers(Int32, count, -99, 99));
  }
}

void checkNorm(ElementType type, AxisShape shape, double offset, int flags) {
  INFO(describe(type, shape) << ", flags " << flags);
  const cpu::NormOptions options{.subtractsMean = (flags & 1) != 0, .epsilon = 1e-5};
  const bool scaled = (flags & 2) != 0;
  const bool biased = (flags & 4) != 0;
  const Numbers x = randomNumbers(type, countOf(shape), offset - 1, offset + 1);
  const Numbers scale = randomNumbers(type, shape.axis, 0.5, 2);
  const Numbers bias = randomNumbers(type, shape.axis, -1, 0);
  const auto length = double(shape.axis);
  const Numbers expected = mapLines(x, shape, shape.axis, [&](Numbers line) {
    const double mean = options.subtractsMean ? std::reduce(line.begin(), line.end()) / length : 0;
    double variance = options.epsilon;
    for (const double value : line) variance += (value - mean) * (value - mean) / length;
    for (size_t index = 0; index < line.size(); ++index) {
      line[index] = (line[index] - mean) / std::sqrt(variance) * (scaled ? scale[index] : 1) +
                    (biased ? bias[index] : 0);
    }
    return line;
  });
  const TypedArray input(type, x);
  const TypedArray scaleArray(type, scale);
  const TypedArray biasArray(type, bias);
  checkEverywhere(expected, toleranceOf(type), toleranceOf(type), [&](const cpu::Context& context) {
    const TypedArray y(type, countOf(shape));
    runWithScratch(cpu::Norm(context.isa, options, type, shape.outer, shape.axis), context,
                   input.data(), scaled ? scaleArray.data() : nullptr,
                   biased ? biasArray.data() : nullptr, y.data());
    return y.numbers();
  });
}

TEST_CASE("layer and RMS norm match float64, with and without scale and bias") {
  for (const ElementType type : {Float32, Float16, Float64}) {
    for (int flags = 0; flags < 8; ++flags) checkNorm(type, {19, 45, 1}, 1, flags);
  }
}

TEST_CASE("layer norm loses no accuracy to a large common offset") {
  for (const AxisShape shape : kindsOfShape()) {
    if (shape.inner == 1) checkNorm(Float32, shape, 10000, 7);
  }
}

}  // namespace
}  // namespace rlx::testing
