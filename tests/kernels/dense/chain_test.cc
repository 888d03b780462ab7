#include "kernels/cpu/dense/chain.h"

#include <deque>

#include "tests/kernels/dense/dense_harness.h"

namespace rlx::cpu {
namespace {

using testing::Guarded;
using testing::randomFloats;

struct Layer {
  int64_t outputs;
  WindowAxis window = {};  ///< Along both axes.
  bool isDepthwise = false;
  int residualLink = -1;
};

constexpr WindowAxis kSame{.kernel = 3, .padBefore = 1, .padAfter = 1};
constexpr WindowAxis kHalving{.kernel = 3, .stride = 2, .padBefore = 1, .padAfter = 1};

/// Depends on the place, so that a wrong row or column shows.
void addPlace(const void* /*closure*/, float* block, int64_t rowStride, IndexRange rows,
              IndexRange columns, int /*worker*/) {
  for (int64_t row = 0; row < rows.size(); ++row) {
    for (int64_t column = 0; column < columns.size(); ++column) {
      const int64_t place = (rows.begin + row) % 7 - (columns.begin + column) % 5;
      block[row * rowStride + column] += static_cast<float>(place) / 8;
    }
  }
}

std::vector<ChainLink> linksOf(std::array<int64_t, 4> image, const std::vector<Layer>& layers) {
  auto& [batch, height, width, channels] = image;
  std::vector<ChainLink> links;
  for (const Layer& layer : layers) {
    Window window{batch, {{{}, layer.window, layer.window}}};
    window.axes[1].input = height;
    window.axes[2].input = width;
    for (WindowAxis& axis : window.axes) axis = testing::sliding(axis);
    const int64_t groups = layer.isDepthwise ? channels : 1;
    const FilterShape filter{window.taps(), groups, channels / groups, layer.outputs / groups};
    const ImageStrides strides = ImageStrides::dense({1, height, width}, channels);
    links.push_back({{window, filter, strides, layer.outputs}, layer.residualLink});
    image = {batch, window.axes[1].output, window.axes[2].output, layer.outputs};
  }
  return links;
}

std::vector<float> runOneByOne(Isa isa, const std::vector<ChainLink>& links, const float* x,
                               const std::vector<LinkOperands>& operands) {
  std::vector<std::vector<float>> results;
  for (size_t link = 0; link < links.size(); ++link) {
    const auto& [shape, residual] = links[link];
    const int64_t pixels = shape.window.outputPixels();
    const ConvolutionKernel kernel(shape, true, isa, 1);
    const Guarded<std::byte> scratch(kernel.scratchBytes());
    Epilogue epilogue = operands[link].epilogue;
    if (residual >= 0) epilogue.residual = results[residual].data();
    std::vector<float> y(pixels * shape.yStride);
    kernel.run({.isa = isa, .scratch = scratch.data()}, link == 0 ? x : results.back().data(),
               operands[link].weights, y.data(), epilogue);
    addPlace(nullptr, y.data(), shape.yStride, {0, pixels}, {0, shape.yStride}, 0);
    results.push_back(std::move(y));
  }
  return results.back();
}

void checkChain(const std::array<int64_t, 4>& image, const std::vector<Layer>& layers) {
  CAPTURE(image, layers.size(), layers.front().outputs);
  const std::vector<ChainLink> links = linksOf(image, layers);
  const Guarded<float> x(randomFloats(image[0] * image[1] * image[2] * image[3], 1));
  std::deque<Guarded<float>> arrays;
  std::vector<LinkOperands> operands;
  for (const auto& [shape, residual] : links) {
    const FilterShape& filter = shape.filter;
    float* packed = arrays.emplace_back(packedFilterElements(filter)).data();
    packFilter(filter, randomFloats(filter.taps * filter.groupInputs * shape.yStride, 2).data(),
               packed);
    const float* bias = arrays.emplace_back(randomFloats(shape.yStride, 3)).data();
    const int64_t count = shape.window.outputPixels() * shape.yStride;
    const float* addends =
        operands.size() == 1 ? arrays.emplace_back(randomFloats(count, 4)).data() : nullptr;
    operands.push_back({packed, {bias, addends, shape.yStride, -2, 2}, addPlace});
  }
  std::vector<float> expected;
  testing::forEachContext([&](Context context) {
    if (context.workers == nullptr) expected = runOneByOne(context.isa, links, x.data(), operands);
    const ChainKernel kernel(links, context.isa, context.workerCount());
    const Guarded<std::byte> scratch(kernel.scratchBytes());
    const Guarded<float> y(std::ssize(expected));
    context.scratch = scratch.data();
    kernel.run(context, x.data(), operands.data(), y.data());
    CHECK(std::ranges::equal(y.values(), expected));
  });
}

TEST_CASE("a chain has the bits of its links, whole or in bands") {
  for (const std::array<int64_t, 4>& image :
       {std::array<int64_t, 4>{1, 5, 9, 6}, {2, 41, 70, 3}, {1, 2, 900, 3}, {0, 5, 9, 3}}) {
    checkChain(image, {{52}, {52, kSame, true}, {12}});
    checkChain(image, {{20, kHalving}, {40, kHalving, true}});
    checkChain(image, {{image[3], kSame, true}, {60}, {image[3], {}, false, 0}});
  }
}

TEST_CASE("bands take windows that skip lines or lie in the padding") {
  const WindowAxis skipping{.kernel = 2, .stride = 3};
  const WindowAxis dilated{.kernel = 3, .dilation = 4, .padBefore = 2};
  const WindowAxis framed{.kernel = 2, .padBefore = 13, .padAfter = 14};
  checkChain({1, 90, 60, 2}, {{40}, {8, skipping}, {8, dilated, true}});
  checkChain({1, 20, 150, 2}, {{32, dilated}, {32, framed, true}, {5, kSame}, {3, framed}});
  checkChain({2, 64, 64, 30}, {{4, kHalving}});
}

TEST_CASE("a chain's scratch doesn't grow with the image's height") {
  const auto scratchFor = [](int64_t height) {
    const std::vector links = linksOf({1, height, 56, 24}, {{144}, {144, kSame, true}, {24}});
    return ChainKernel(links, Isa::Baseline, 1).scratchBytes();
  };
  CHECK(scratchFor(5600) == scratchFor(56));
}

}  // namespace
}  // namespace rlx::cpu
