#include "kernels/cpu/dense/pooling.h"

#include <limits>

#include "tests/kernels/dense/dense_harness.h"

namespace rlx::cpu {
namespace {

using testing::Guarded;
using testing::sliding;

template <typename T>
void checkPooling(const Window& window, int64_t channels) {
  const std::vector<float> values =
      testing::randomFloats(testing::inputPixels(window) * channels, 1);
  const Guarded<T> x(std::vector<T>(values.begin(), values.end()));
  const int64_t count = window.outputPixels() * channels;
  std::vector<double> maxima(count, -std::numeric_limits<double>::infinity());
  std::vector<double> sums(count);
  std::vector<double> averages(count);
  std::vector<int64_t> places(count, -1);
  for (int64_t index = 0; index < count; ++index) {
    int inside = 0;
    for (int64_t tap = 0; tap < window.taps(); ++tap) {
      const int64_t pixel = testing::pixelUnder(window, index / channels, tap);
      if (pixel < 0) continue;
      const double value = x[pixel * channels + index % channels];
      if (value > maxima[index]) {
        maxima[index] = value;
        places[index] = pixel % (testing::inputPixels(window) / window.batch);
      }
      sums[index] += value;
      ++inside;
    }
    averages[index] = sums[index] / std::max(inside, 1);
  }
  testing::forEachContext([&](const Context& context) {
    const auto errorOf = [&](Pooling pooling, const std::vector<double>& expected) {
      const Guarded<T> y(count);
      pool(context, pooling, {window, channels}, x.data(), y.data());
      return testing::largestError(y.data(), expected);
    };
    CHECK(errorOf(Pooling::Max, maxima) == 0);
    CHECK(errorOf(Pooling::Sum, sums) < 1e-5);
    CHECK(errorOf(Pooling::Average, averages) < 1e-6);
    const Guarded<int64_t> found(count);
    locateMaxima(context, {window, channels}, x.data(), found.data());
    CHECK(found.values() == places);
  });
}

TEST_CASE("pooling matches its definition") {
  const WindowAxis halving = sliding({.input = 21, .kernel = 3, .stride = 2, .padBefore = 1});
  const WindowAxis dilated = sliding({.input = 6, .kernel = 2, .dilation = 2, .padAfter = 4});
  const WindowAxis wide = sliding({.input = 11, .kernel = 9});
  checkPooling<float>({2, {{{}, halving, halving}}}, 67);
  checkPooling<float>({1, {{dilated, halving, dilated}}}, 1);
  checkPooling<float>({1, {{{}, wide, wide}}}, 19);
  checkPooling<float>({1, {{{}, wide, dilated}}}, 40);
  checkPooling<double>({2, {{{}, dilated, wide}}}, 5);
}

TEST_CASE("an average counts the padding but not what hangs over it") {
  const WindowAxis axis{
      .input = 4, .output = 3, .kernel = 3, .stride = 2, .padBefore = 1, .padAfter = 1};
  const std::vector<float> x = {1, 2, 3, 4};
  std::vector<float> y(3);
  pool({}, Pooling::AverageWithPadding, {{1, {{{}, {}, axis}}}, 1}, x.data(), y.data());
  CHECK(y == std::vector<float>{1, 3, 2});
}

TEST_CASE("max pooling propagates NaN from any tap") {
  constexpr int64_t kChannels = 19;
  testing::forEachContext([](const Context& context) {
    std::vector<float> x(3 * kChannels, 1);
    for (int64_t channel = 0; channel < kChannels; ++channel) {
      x[channel % 3 * kChannels + channel] = std::nanf("");
    }
    std::vector<float> y(kChannels);
    const Window window{1, {{{}, {}, {.input = 3, .kernel = 3}}}};
    pool(context, Pooling::Max, {window, kChannels}, x.data(), y.data());
    CHECK(std::ranges::all_of(y, [](float value) { return std::isnan(value); }));
  });
}

}  // namespace
}  // namespace rlx::cpu
