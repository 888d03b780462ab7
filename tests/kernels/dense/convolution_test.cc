#include "kernels/cpu/dense/convolution.h"

#include "kernels/cpu/dense/double_convolution.h"
#include "kernels/cpu/dense/line/kernel.h"
#include "kernels/cpu/dense/line/toom_cook.h"
#include "kernels/cpu/dense/winograd.h"
#include "tests/kernels/dense/dense_harness.h"

namespace rlx::cpu {
namespace {

using testing::Guarded;
using testing::randomFloats;
using testing::sliding;

WindowAxis same(int64_t input, int64_t kernel, int64_t stride = 1) {
  return sliding({.input = input,
                  .kernel = kernel,
                  .stride = stride,
                  .padBefore = kernel / 2,
                  .padAfter = kernel / 2});
}

ConvolutionShape shapeOf(const Window& window, int64_t groups, int64_t inputs, int64_t outputs) {
  const auto& axes = window.axes;
  return {window,
          {window.taps(), groups, inputs, outputs},
          ImageStrides::dense({axes[0].input, axes[1].input, axes[2].input}, groups * inputs),
          groups * outputs};
}

std::vector<double> exactSums(const ConvolutionShape& shape, const float* x, const float* weights) {
  const FilterShape& filter = shape.filter;
  const int64_t outputs = filter.outputs();
  std::vector<double> sums(shape.window.outputPixels() * outputs);
  for (int64_t pixel = 0; pixel < shape.window.outputPixels(); ++pixel) {
    for (int64_t tap = 0; tap < filter.taps; ++tap) {
      const int64_t source = testing::pixelUnder(shape.window, pixel, tap);
      for (int64_t output = 0; source >= 0 && output < outputs; ++output) {
        const float* left =
            x + source * filter.inputs() + output / filter.groupOutputs * filter.groupInputs;
        const float* right = weights + tap * filter.groupInputs * outputs + output;
        double sum = 0;
        for (int64_t k = 0; k < filter.groupInputs; ++k)
          sum += double{left[k]} * right[k * outputs];
        sums[pixel * outputs + output] += sum;
      }
    }
  }
  return sums;
}

/// Checks every kernel that takes the shape.
void checkConvolution(const Window& window, int64_t groups, int64_t inputs, int64_t outputs) {
  const ConvolutionShape shape = shapeOf(window, groups, inputs, outputs);
  const FilterShape& filter = shape.filter;
  CAPTURE(window.outputPixels(), filter.taps, window.axes[2].stride, groups, inputs, outputs);
  const Guarded<float> x(randomFloats(testing::inputPixels(window) * filter.inputs(), 1));
  const Guarded<float> weights(randomFloats(filter.taps * inputs * filter.outputs(), 2));
  const std::vector<double> sums = exactSums(shape, x.data(), weights.data());
  const double tolerance = testing::toleranceFor(filter.taps * inputs);
  const auto checkDirect = [&](const ConvolutionShape& layout, const float* images,
                               const float* right) {
    const auto makeKernel = [&](const Context& context) {
      return ConvolutionKernel(layout, right != weights.data(), context.isa, context.workerCount());
    };
    testing::checkProduct(makeKernel, images, right, sums, filter.outputs(), tolerance);
  };

  const Guarded<float> packed(packedFilterElements(filter));
  packFilter(filter, weights.data(), packed.data());
  checkDirect(shape, x.data(), packed.data());

  ConvolutionShape planar = shape;
  planar.x =
      ImageStrides::dense({window.axes[0].input, window.axes[1].input, window.axes[2].input}, 1);
  planar.x.channel = testing::inputPixels(window);
  const Guarded<float> planes(x.size());
  for (int64_t index = 0; index < x.size(); ++index) {
    planes[index % filter.inputs() * planar.x.channel + index / filter.inputs()] = x[index];
  }
  checkDirect(planar, planes.data(), weights.data());

  const std::vector<double> wideX(x.data(), x.data() + x.size());
  const std::vector<double> wideWeights(weights.data(), weights.data() + weights.size());
  const Guarded<double> wideY(static_cast<int64_t>(sums.size()));
  testing::forEachContext([&](const Context& context) {
    doubleConvolution(context, shape, wideX.data(), wideWeights.data(), wideY.data());
    CHECK(testing::largestError(wideY.data(), sums) < 1e-10);
  });

  if (!suitsWinograd(shape)) return;
  for (const int tile : {2, 4}) {
    CAPTURE(tile);
    const Guarded<float> points(winogradPoints(tile) * packedElements(inputs, outputs));
    transformWinogradWeights(tile, inputs, outputs, weights.data(), points.data());
    const auto makeKernel = [&](const Context& context) {
      return WinogradKernel(shape, tile, context.isa, context.workerCount());
    };
    testing::checkProduct(makeKernel, x.data(), points.data(), sums, outputs, 3 * tolerance);
  }
}

const WindowAxis kLopsided =
    sliding({.input = 13, .kernel = 2, .stride = 3, .dilation = 2, .padBefore = 4, .padAfter = 1});

TEST_CASE("dense convolutions match their definition") {
  checkConvolution({2, {{{}, same(9, 1), same(8, 1)}}}, 1, 20, 35);
  checkConvolution({1, {{{}, same(9, 1, 2), same(8, 1, 2)}}}, 1, 20, 16);
  checkConvolution({1, {{{}, same(30, 7, 2), same(33, 7, 2)}}}, 1, 3, 24);
  checkConvolution({2, {{{}, {}, kLopsided}}}, 1, 5, 7);
  checkConvolution({2, {{same(4, 3), kLopsided, same(5, 3, 2)}}}, 1, 4, 9);
  checkConvolution({1, {{{}, same(4, 3, 2), same(5, 3, 2)}}}, 1, 300, 18);
  checkConvolution({1, {{{}, {}, sliding({.input = 150, .kernel = 70, .dilation = 2})}}}, 1, 2, 3);
}

TEST_CASE("3x3 convolutions match their definition, by Winograd too") {
  checkConvolution({2, {{{}, same(23, 3), same(18, 3)}}}, 1, 16, 16);
  checkConvolution({1, {{{}, same(7, 3), same(5, 3)}}}, 1, 37, 83);
  checkConvolution({1, {{{}, same(1, 3), sliding({.input = 9, .kernel = 3})}}}, 1, 16, 3);
}

/// Whether each result is what the sum of its terms rounds to, however large they are.
bool matchesTermwise(const float* y, const std::vector<double>& sums,
                     const std::vector<double>& magnitudes) {
  for (size_t index = 0; index < sums.size(); ++index) {
    const bool isSame =
        y[index] == sums[index] || (std::isnan(y[index]) && std::isnan(sums[index]));
    const bool isNear =
        std::isfinite(sums[index]) && std::abs(y[index] - sums[index]) <= 1e-6 * magnitudes[index];
    if (!isSame && !isNear) return false;
  }
  return true;
}

TEST_CASE("Winograd keeps an outlier to the windows that hold it") {
  constexpr int64_t kInputs = 70;
  constexpr int64_t kOutputs = 83;
  const ConvolutionShape shape =
      shapeOf({1, {{{}, same(9, 3), same(14, 3)}}}, 1, kInputs, kOutputs);
  std::vector<float> weights = randomFloats(9 * kInputs * kOutputs, 2);
  for (size_t index = 0; index < weights.size(); index += 7) weights[index] = 0;
  // A weight is right to the rounding of its neighbours, and a zero exactly.
  std::vector<float> isRead = weights;
  for (float& weight : isRead) weight = weight != 0 ? 1 : 0;
  for (const float outlier : {NAN, INFINITY, 1e20F, -9999.0F, 1e36F}) {
    std::vector<float> x = randomFloats(testing::inputPixels(shape.window) * kInputs, 1);
    for (const int64_t pixel : {0, 33, 63, 120}) x[pixel * kInputs + pixel % kInputs] = outlier;
    const std::vector<double> sums = exactSums(shape, x.data(), weights.data());
    std::vector<float> sizes = x;
    for (float& size : sizes) size = std::abs(size);
    const std::vector<double> magnitudes = exactSums(shape, sizes.data(), isRead.data());
    for (const int tile : {2, 4}) {
      CAPTURE(outlier, tile);
      const Guarded<float> points(winogradPoints(tile) * packedElements(kInputs, kOutputs));
      transformWinogradWeights(tile, kInputs, kOutputs, weights.data(), points.data());
      testing::forEachContext([&](Context context) {
        const WinogradKernel kernel(shape, tile, context.isa, context.workerCount());
        const Guarded<std::byte> scratch(kernel.scratchBytes());
        context.scratch = scratch.data();
        const Guarded<float> y(std::ssize(sums));
        kernel.run(context, x.data(), points.data(), y.data());
        CHECK(matchesTermwise(y.data(), sums, magnitudes));
      });
    }
  }
}

TEST_CASE("Winograd gives uneven tiles their epilogue") {
  const ConvolutionShape shape = shapeOf({2, {{{}, same(11, 3), same(13, 3)}}}, 1, 17, 70);
  std::vector<float> x = randomFloats(testing::inputPixels(shape.window) * 17, 1);
  for (size_t index = 0; index < x.size(); ++index) {
    if (index / 17 % 13 > 5) x[index] *= 1e-4F;
  }
  const std::vector<float> weights = randomFloats(int64_t{9} * 17 * 70, 2);
  for (const int tile : {2, 4}) {
    const Guarded<float> points(winogradPoints(tile) * packedElements(17, 70));
    transformWinogradWeights(tile, 17, 70, weights.data(), points.data());
    const auto makeKernel = [&](const Context& context) {
      return WinogradKernel(shape, tile, context.isa, context.workerCount());
    };
    testing::checkProduct(makeKernel, x.data(), points.data(),
                          exactSums(shape, x.data(), weights.data()), 70, 5e-5);
  }
}

/// A LineKernel with all its weights, which runs as the other kernels do.
class TiledLines {
 public:
  TiledLines(const ConvolutionShape& shape, LineTile tile, const std::vector<float>& weights)
      : lines_(asLines(shape).value()),
        tile_(tile),
        method_(lines_, tile),
        input_(method_.inputMatrix()),
        output_(method_.outputMatrix()),
        points_(tile.points * packedElements(lines_.depth(), lines_.outputs)),
        filter_(packedFilterElements(shape.filter)) {
    method_.transformWeights(weights.data(), points_.data());
    packFilter(shape.filter, weights.data(), filter_.data());
  }

  struct Kernel {
    const TiledLines& owner;
    LineKernel kernel;

    int64_t scratchBytes() const { return kernel.scratchBytes(); }
    void run(const Context& context, const float* x, const float* /*weights*/, float* y,
             const Epilogue& epilogue = {}) const {
      kernel.run(context, x, owner.filter_.data(),
                 {owner.input_.data(), owner.output_.data(), owner.points_.data()}, y, epilogue);
    }
  };

  Kernel operator()(const Context& context) const {
    return {*this, LineKernel(lines_, tile_, context.isa, context.workerCount())};
  }

 private:
  LineShape lines_;
  LineTile tile_;
  ToomCook method_;
  Guarded<float> input_;
  Guarded<float> output_;
  Guarded<float> points_;
  Guarded<float> filter_;
};

/// Checks every tile that suits. `quiet` scales the second half of the input.
void checkLines(const Window& window, int64_t inputs, int64_t outputs, float quiet = 1) {
  const ConvolutionShape shape = shapeOf(window, 1, inputs, outputs);
  const Guarded<float> x(randomFloats(testing::inputPixels(window) * inputs, 1));
  for (int64_t index = x.size() / 2; index < x.size(); ++index) x[index] *= quiet;
  const std::vector<float> weights = randomFloats(window.taps() * inputs * outputs, 2);
  const std::vector<double> sums = exactSums(shape, x.data(), weights.data());
  int checked = 0;
  for (const LineTile tile : knownLineTiles()) {
    if (!tile.suits(asLines(shape).value())) continue;
    CAPTURE(window.taps(), inputs, outputs, tile.inputs);
    testing::checkProduct(TiledLines(shape, tile, weights), x.data(), nullptr, sums, outputs,
                          6 * testing::toleranceFor(window.taps() * inputs));
    ++checked;
  }
  CHECK(checked > 0);
}

WindowAxis spread(int64_t input, int64_t kernel, int64_t dilation, int64_t padding) {
  return sliding({.input = input,
                  .kernel = kernel,
                  .dilation = dilation,
                  .padBefore = padding,
                  .padAfter = 1});
}

TEST_CASE("tiles along one axis match the definition") {
  checkLines({2, {{{}, {}, same(61, 3)}}}, 16, 32);
  checkLines({1, {{{}, {}, spread(250, 2, 1, 1)}}}, 19, 5);
  checkLines({2, {{{}, {}, spread(90, 11, 5, 25)}}}, 33, 22);
  checkLines({1, {{{}, {}, spread(300, 3, 70, 0)}}}, 16, 16);
  checkLines({1, {{{}, {}, same(30, 7)}}}, 40, 200);
  checkLines({2, {{{}, {}, same(50, 3, 2)}}}, 17, 16);
  checkLines({1, {{{}, {}, same(70, 10, 5)}}}, 16, 9);
  checkLines({2, {{{}, same(3, 1), same(17, 7)}}}, 16, 16);
  checkLines({2, {{same(2, 1), same(9, 5), same(3, 1)}}}, 16, 16);
}

TEST_CASE("tiles along one axis give uneven ones their epilogue") {
  checkLines({1, {{{}, {}, spread(120, 5, 3, 6)}}}, 17, 150, 1e-4F);
  checkLines({1, {{{}, {}, same(120, 3, 2)}}}, 16, 20, 1e-4F);
}

TEST_CASE("tiles along one axis keep an outlier to the windows that hold it") {
  constexpr int64_t kChannels = 20;
  for (const WindowAxis& axis : {spread(150, 5, 2, 4), same(150, 3, 2)}) {
    const ConvolutionShape shape = shapeOf({1, {{{}, {}, axis}}}, 1, kChannels, kChannels);
    const std::vector<float> weights = randomFloats(axis.kernel * kChannels * kChannels, 2);
    std::vector<float> isRead = weights;
    for (float& weight : isRead) weight = weight != 0 ? 1 : 0;
    for (const float outlier : {NAN, INFINITY, 1e20F, -9999.0F, 1e36F}) {
      std::vector<float> x = randomFloats(axis.input * kChannels, 1);
      for (const int64_t pixel : {0, 63, 149}) x[pixel * kChannels + pixel % kChannels] = outlier;
      const std::vector<double> sums = exactSums(shape, x.data(), weights.data());
      std::vector<float> sizes = x;
      // An outlier that all windows of a tile hold goes through the transforms, and their rounding.
      for (float& size : sizes) size = 3 * std::abs(size);
      const std::vector<double> magnitudes = exactSums(shape, sizes.data(), isRead.data());
      for (const LineTile tile : {LineTile{6, 6}, LineTile{14, 16}}) {
        CAPTURE(axis.stride, outlier, tile.inputs);
        const TiledLines makeKernel(shape, tile, weights);
        testing::forEachContext([&](Context context) {
          const auto kernel = makeKernel(context);
          const Guarded<std::byte> scratch(kernel.scratchBytes());
          context.scratch = scratch.data();
          const Guarded<float> y(std::ssize(sums));
          kernel.run(context, x.data(), nullptr, y.data());
          CHECK(matchesTermwise(y.data(), sums, magnitudes));
        });
      }
    }
  }
}

TEST_CASE("tiles are chosen for one long axis, where they save more than their weights cost") {
  const auto linesOf = [](const WindowAxis& down, const WindowAxis& across, int64_t channels) {
    return asLines(shapeOf({1, {{{}, down, across}}}, 1, channels, channels));
  };
  CHECK(bestLineTile(linesOf({}, same(4000, 11), 128).value(), 0).value().inputs > 11 + 5);
  CHECK(!bestLineTile(linesOf({}, same(4, 3), 128).value(), 0));
  CHECK(!bestLineTile(linesOf({}, same(100, 3), 128).value(), 100));
  CHECK(!linesOf({}, same(4000, 3), 8));
  CHECK(!linesOf({}, same(4000, 4, 4), 64));
  CHECK(!linesOf(same(40, 3), same(40, 5), 64));
  CHECK(!linesOf(same(40, 5, 2), same(40, 1), 64));
  CHECK(!linesOf(same(40, 1, 2), same(40, 5), 64));
}

TEST_CASE("grouped convolutions match their definition") {
  checkConvolution({2, {{{}, same(6, 3), same(7, 3)}}}, 4, 4, 4);
  checkConvolution({1, {{{}, same(6, 1), kLopsided}}}, 3, 5, 19);
  checkConvolution({1, {{{}, same(6, 3), same(7, 3)}}}, 3, 1, 9);
}

TEST_CASE("narrow groups match their definition") {
  for (const int64_t group : {4, 8}) {
    for (const int64_t stride : {1, 2}) {
      checkConvolution({1, {{{}, same(5, 3, stride), same(30, 3, stride)}}}, 5, group, group);
    }
    const WindowAxis dilated = sliding({.input = 12, .kernel = 3, .dilation = 2, .padBefore = 5});
    checkConvolution({2, {{{}, dilated, dilated}}}, 3, group, group);
  }
}

TEST_CASE("depthwise convolutions match their definition") {
  for (const int64_t kernel : {3, 5, 7}) {
    for (const int64_t stride : {1, 2}) {
      checkConvolution({2, {{{}, same(8, kernel, stride), same(17, kernel, stride)}}}, 35, 1, 1);
    }
  }
  checkConvolution({1, {{same(3, 3), kLopsided, kLopsided}}}, 18, 1, 1);
  checkConvolution({1, {{{}, {}, same(700, 3)}}}, 40, 1, 1);
  checkConvolution({1, {{{}, same(6, 3), same(7, 3)}}}, 7, 1, 3);
}

TEST_CASE("convolutions take empty shapes") {
  checkConvolution({0, {{{}, same(4, 3), same(4, 3)}}}, 1, 16, 16);
  checkConvolution({1, {{{}, same(4, 3), same(4, 3)}}}, 1, 0, 5);
  checkConvolution({1, {{{}, same(4, 3), same(4, 3)}}}, 1, 5, 0);
}

TEST_CASE("Winograd is chosen where it saves more than its weights cost") {
  const auto tileFor = [](int64_t side, int64_t channels, int64_t stride = 1) {
    const WindowAxis axis = same(side, 3, stride);
    return bestWinogradTile(shapeOf({1, {{{}, axis, axis}}}, 1, channels, channels));
  };
  CHECK(tileFor(56, 64) == 4);
  CHECK(tileFor(7, 512) == 2);
  CHECK(tileFor(2, 512) == 0);
  CHECK(tileFor(56, 64, 2) == 0);
  CHECK(tileFor(224, 3) == 0);
}

}  // namespace
}  // namespace rlx::cpu
