#include "kernels/cpu/integer/product.h"

#include "kernels/cpu/integer/dynamic.h"
#include "tests/kernels/dense/dense_harness.h"

namespace rlx::cpu::integer {
namespace {

using testing::forEachContext;
using testing::Guarded;
using testing::sliding;

/// Values up to `size` from zero, of which one in `rarity` is at an end of the whole range instead.
struct Spread {
  int size;
  int rarity;
};

constexpr Spread kWhole{255, 1000};
constexpr Spread kExtreme{0, 1};
constexpr Spread kSmall{30, 1000000};

std::vector<int> randomIntegers(int64_t count, const Quantization& range, Spread spread) {
  std::minstd_rand generator(count + spread.size);
  std::vector<int> values(count);
  for (int& value : values) {
    const int lowest = std::max(range.lowest(), range.zero - spread.size);
    const int highest = std::min(range.highest(), range.zero + spread.size);
    value = lowest + static_cast<int>(generator() % (highest - lowest + 1));
    if (generator() % spread.rarity != 0) continue;
    value = generator() % 2 == 0 ? range.lowest() : range.highest();
  }
  return values;
}

template <typename T>
std::vector<T> as(const std::vector<int>& values) {
  return {values.begin(), values.end()};
}

struct Case {
  Window window;
  FilterShape filter;
  Quantization input;
  Spread activations = kWhole;
  Spread weights = kWhole;
  bool hasWeightZeros = false;
};

/// The operands of a case, and their exact sums.
class Product {
 public:
  explicit Product(const Case& given)
      : case_(given),
        x_(randomIntegers(testing::inputPixels(given.window) * given.filter.inputs(), given.input,
                          given.activations)),
        zeros_(randomIntegers(columns(), {ElementType::Int8},
                              given.hasWeightZeros ? kWhole : Spread{0, INT32_MAX})),
        packed_(WeightLayout(given.filter).bytes) {
    const FilterShape& filter = given.filter;
    const std::vector<int> weights = randomIntegers(filter.taps * filter.groupInputs * columns(),
                                                    {ElementType::Int8}, given.weights);
    packWeights(filter, as<int8_t>(weights).data(), zeros_, packed_.data());
    if (gainsFromWinograd(given.window, filter) &&
        staysExactInWinograd(filter, as<int8_t>(weights).data(), zeros_)) {
      points.resize(winogradElements(filter));
      transformWinogradWeights(filter, as<int8_t>(weights).data(), zeros_, points.data());
    }
    sums.resize(given.window.outputPixels() * columns());
    for (int64_t index = 0; index < std::ssize(sums); ++index) {
      const int64_t column = index % columns();
      for (int64_t tap = 0; tap < filter.taps; ++tap) {
        const int64_t pixel = testing::pixelUnder(given.window, index / columns(), tap);
        if (pixel < 0) continue;
        const int* left =
            &x_[pixel * filter.inputs() + column / filter.groupOutputs * filter.groupInputs];
        const int* right = &weights[tap * filter.groupInputs * columns() + column];
        for (int64_t k = 0; k < filter.groupInputs; ++k) {
          sums[index] += (left[k] - given.input.zero) * (right[k * columns()] - zeros_[column]);
        }
      }
    }
  }

  int64_t columns() const { return case_.filter.outputs(); }

  template <typename T>
  void check(Output output, const std::vector<T>& expected) const {
    const Guarded<uint8_t> x(as<uint8_t>(x_));
    forEachContext([&](Context context) {
      const ProductKernel kernel(case_.window, case_.filter, false, context.isa,
                                 context.workerCount(), !points.empty());
      const Guarded<std::byte> scratch(kernel.scratchBytes());
      const Guarded<T> y(std::ssize(sums));
      context.scratch = scratch.data();
      output.y = reinterpret_cast<std::byte*>(y.data());
      output.yStride = columns();
      const int32_t* zeros = case_.hasWeightZeros ? zeros_.data() : nullptr;
      kernel.run(context, {x.data(), case_.input, false, packed_.data(), zeros, points.data()},
                 output);
      CHECK(std::equal(expected.begin(), expected.end(), y.data()));
    });
  }

  std::vector<int32_t> sums;
  std::vector<int16_t> points;  ///< Winograd's weights, where they serve.

 private:
  Case case_;
  std::vector<int> x_;
  std::vector<int32_t> zeros_;
  Guarded<std::byte> packed_;
};

void checkSums(const Case& given) {
  CAPTURE(given.window.outputPixels(), given.filter.taps, given.filter.groups,
          given.filter.groupInputs, given.filter.groupOutputs, given.input.zero,
          given.activations.size, given.weights.size);
  const Product product(given);
  product.check({}, product.sums);
}

Case matrices(int64_t rows, int64_t depth, int64_t columns) {
  return {{.batch = rows}, {1, 1, depth, columns}};
}

TEST_CASE("Integer matmuls are exact at every size") {
  for (const int64_t rows : {1, 2, 3, 5, 10, 79}) {
    for (const int64_t depth : {1, 7, 64, 261}) {
      for (const int64_t columns : {1, 24, 48, 133}) {
        Case given = matrices(rows, depth, columns);
        given.input = {depth % 2 == 0 ? ElementType::Int8 : ElementType::Uint8, 1, 5};
        given.hasWeightZeros = rows % 2 == 0;
        checkSums(given);
      }
    }
  }
}

TEST_CASE("Workers share the rows and the columns of a large integer matmul") {
  Case given = matrices(75, 300, 200);
  given.hasWeightZeros = true;
  checkSums(given);
}

TEST_CASE("No spread of values saturates an integer product") {
  for (const Spread activations : {kWhole, kExtreme, kSmall, Spread{20, 150}, Spread{120, 150}}) {
    for (const Spread weights : {kWhole, kExtreme, kSmall, Spread{20, 900}, Spread{64, 300}}) {
      for (const int zero : {0, 200}) {
        Case given = matrices(zero == 0 ? 11 : 17, 700, 40);
        given.input.zero = zero;
        given.activations = activations;
        given.weights = weights;
        checkSums(given);
      }
    }
  }
}

TEST_CASE("Integer convolutions pad with the zero point") {
  const WindowAxis same = sliding({.input = 9, .kernel = 3, .padBefore = 1, .padAfter = 1});
  const WindowAxis strided = sliding({.input = 11, .kernel = 5, .stride = 2, .padBefore = 2});
  const WindowAxis dilated = sliding({.input = 8, .kernel = 2, .dilation = 3, .padAfter = 5});
  const WindowAxis skipping = sliding({.input = 7, .stride = 2});
  const std::vector<Window> windows = {{2, {WindowAxis(), same, same}},
                                       {1, {WindowAxis(), dilated, strided}},
                                       {1, {skipping, skipping, dilated}},
                                       {3, {WindowAxis(), skipping, skipping}}};
  const std::vector<FilterShape> filters = {{0, 1, 3, 20}, {0, 1, 40, 16}, {0, 3, 5, 18},
                                            {0, 4, 1, 2},  {0, 3, 1, 1},   {0, 141, 1, 1}};
  for (const Window& window : windows) {
    for (FilterShape filter : filters) {
      filter.taps = window.taps();
      checkSums({window, filter, {ElementType::Uint8, 1, 131}});
      checkSums({window, filter, {ElementType::Int8, 1, -128}, kSmall, kWhole, true});
    }
  }
}

TEST_CASE("Winograd's integer sums are exact") {
  const WindowAxis same = sliding({.input = 11, .kernel = 3, .padBefore = 1, .padAfter = 1});
  const WindowAxis uneven = sliding({.input = 23, .kernel = 3, .padBefore = 3});
  const Window window{2, {WindowAxis(), same, uneven}};
  for (const Case& given :
       {Case{window, {9, 1, 16, 70}, {ElementType::Uint8, 1, 0}, kExtreme, kExtreme},
        Case{window, {9, 1, 20, 5}, {ElementType::Int8, 1, 127}, kWhole, kSmall, true},
        Case{{1, {WindowAxis(), same, same}}, {9, 1, 36, 40}, {ElementType::Uint8, 1, 77}}}) {
    const Product product(given);
    REQUIRE(!product.points.empty());
    product.check({}, product.sums);
  }
}

TEST_CASE("Winograd's method refuses weights whose points or sums could overflow") {
  const auto staysExact = [](int64_t inputs, int32_t zero) {
    const std::vector<int8_t> weights(9 * inputs, INT8_MAX);
    return staysExactInWinograd({9, 1, inputs, 1}, weights.data(), std::array{zero});
  };
  CHECK(staysExact(115, 0));
  CHECK(!staysExact(116, 0));
  CHECK(staysExact(16, -100));
  CHECK(!staysExact(16, -101));
}

float stepsOf(float value, const Quantization& quantization) {
  return std::clamp(std::nearbyint(value / quantization.scale) + float(quantization.zero),
                    float(quantization.lowest()), float(quantization.highest()));
}

// The scales are powers of two, so that no order of operations changes a bit.
TEST_CASE("An integer product rounds, adds, clamps and quantizes as its output says") {
  const Product product(matrices(9, 20, 75));
  const int64_t columns = product.columns();
  const Quantization rounding{ElementType::Int8, 0.5F, 3};
  const Quantization residual{ElementType::Int8, 0.125F, -20};
  const Quantization result{ElementType::Uint8, 0.25F, 90};
  const Guarded<int32_t> offsets(randomIntegers(columns, {}, kWhole));
  const Guarded<float> scales(std::vector(columns, 1.0F / 1024));
  const Guarded<float> bias(as<float>(randomIntegers(columns, {}, kSmall)));
  const Guarded<int8_t> addends(as<int8_t>(randomIntegers(9 * columns, residual, kWhole)));
  std::vector<float> plain;
  std::vector<float> added;
  std::vector<uint8_t> encoded;
  for (int64_t index = 0; index < 9 * columns; ++index) {
    const int64_t column = index % columns;
    plain.push_back(float(product.sums[index] + offsets[column]) * scales[column] + bias[column]);
    const float rounded = (stepsOf(plain.back(), rounding) - float(rounding.zero)) * 0.25F;
    const float addend = float(addends[index] - residual.zero) * residual.scale;
    added.push_back(std::max(rounded + addend, -9.0F));
    encoded.push_back(static_cast<uint8_t>(stepsOf(added.back(), result)));
  }
  Output output{.offsets = offsets.data(), .scales = scales.data(), .epilogue = {bias.data()}};
  product.check(output, plain);
  for (const Quantization& bytes : {result, Quantization{ElementType::Int8, 0x1p-30F, -7}}) {
    Output clamped = output;
    clamped.result = bytes;
    clamped.epilogue.lowest = -9.1F;
    clamped.epilogue.highest = 20.3F;
    std::vector<uint8_t> expected;
    expected.reserve(plain.size());
    for (const float value : plain) {
      const float steps = stepsOf(std::clamp(value, -9.1F, 20.3F), bytes);
      expected.push_back(static_cast<uint8_t>(static_cast<int>(steps)));
    }
    product.check(clamped, expected);
  }
  output.rounding = rounding;
  output.roundedScale = 0.25F;
  output.residual = residual;
  output.epilogue = {bias.data(), reinterpret_cast<const float*>(addends.data()), columns, -9};
  product.check(output, added);
  output.result = result;
  product.check(output, encoded);
}

TEST_CASE("Dynamic quantization spans the values and zero") {
  for (const int64_t count : {1, 37, 40000}) {
    const Guarded<float> x(testing::randomFloats(count, 3));
    const auto [lowest, highest] = std::minmax_element(x.data(), x.data() + count);
    const float scale = (std::max(*highest, 0.0F) - std::min(*lowest, 0.0F)) / 255;
    const auto zero = static_cast<int32_t>(std::nearbyint(-std::min(*lowest, 0.0F) / scale));
    const Quantization expected{ElementType::Uint8, scale, zero};
    forEachContext([&](const Context& context) {
      const Guarded<uint8_t> y(count);
      CHECK(quantizeDynamically(context, x.data(), count, y.data()) == expected);
      CHECK(std::equal(x.data(), x.data() + count, y.data(), [&](float value, float steps) {
        return stepsOf(value, expected) == steps;
      }));
    });
  }
}

}  // namespace
}  // namespace rlx::cpu::integer
