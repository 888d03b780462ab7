#include "kernels/cpu/dense/depthwise.h"

#include <algorithm>

#include "kernels/cpu/dense/blocking.h"
#include "kernels/cpu/dispatch.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/dense/depthwise.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/dense/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE::dense {
namespace {

// Seven sums, seven weights and an input fit in 16 registers.
constexpr int kRunPixels = 7;

/// Up to kRunPixels neighbours in one line of the output.
struct PixelRun {
  const ConvolutionShape& shape;
  const float* x;  ///< The image.
  const float* weights;
  float* y;
  Epilogue epilogue;
  int64_t pixels;
  IndexRange planes;  ///< Taps inside the image.
  IndexRange lines;
  int64_t firstLineOffset;  ///< In x, of the line under the first of those taps.
  int64_t start;            ///< The position in a line that the first pixel's first tap reads.
};

/// Adds one line of taps to the sums. With kWidth known each input is loaded once, and serves every
/// pixel that it lies under. A kWidth of 0 takes any geometry.
template <int kWidth, int kStride, bool kPartial>
HWY_INLINE void accumulateLine(const WindowAxis& axis, int64_t start, uint32_t inside,
                               const float* line, int64_t pixelStride, const float* weights,
                               int64_t count, Vector (&sums)[kRunPixels]) {
  if constexpr (kWidth == 0) {
    for (int64_t tap = 0; tap < axis.kernel; ++tap) {
      const Vector weight = hn::LoadU(kFloats, weights + tap * kPanelColumns);
      RLX_UNROLLED
      for (int pixel = 0; pixel < kRunPixels; ++pixel) {
        const int64_t position = start + pixel * axis.stride + tap * axis.dilation;
        if (position < 0 || position >= axis.input) continue;
        const Vector input = load<kPartial>(line + position * pixelStride, count);
        sums[pixel] = hn::MulAdd(input, weight, sums[pixel]);
      }
    }
  } else {
    Vector taps[kWidth];
    RLX_UNROLLED
    for (int tap = 0; tap < kWidth; ++tap) {
      taps[tap] = hn::LoadU(kFloats, weights + tap * kPanelColumns);
    }
    // As a number, since it starts in the padding.
    auto address = reinterpret_cast<uintptr_t>(line) + start * pixelStride * sizeof(float);
    advance(inside, 0);
    RLX_UNROLLED
    for (int column = 0; column < (kRunPixels - 1) * kStride + kWidth; ++column) {
      if (HWY_LIKELY((inside >> column & 1) != 0)) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        const Vector input = hn::LoadU(kFloats, reinterpret_cast<const float*>(address));
        RLX_UNROLLED
        for (int pixel = 0; pixel < kRunPixels; ++pixel) {
          const int tap = column - pixel * kStride;
          if (tap >= 0 && tap < kWidth) sums[pixel] = hn::MulAdd(input, taps[tap], sums[pixel]);
        }
      }
      advance(address, pixelStride * int64_t{sizeof(float)});
    }
  }
}

template <int kWidth, int kStride, bool kPartial = false>
void convolveRun(const PixelRun& run, IndexRange channels) {
  const ConvolutionShape& shape = run.shape;
  const auto& axes = shape.window.axes;
  const WindowAxis width = axes[2];
  const auto bitsBelow = [&](int64_t position) {
    return (uint32_t{1} << std::clamp<int64_t>(position - run.start, 0, 31)) - 1;
  };
  const uint32_t inside = bitsBelow(width.input) & ~bitsBelow(0);
  const int64_t pixelStride = shape.x.axes[2];
  const int64_t lineStep = axes[1].dilation * shape.x.axes[1];
  const int64_t planeStep = axes[0].dilation * shape.x.axes[0];
  const int64_t weightsPerLine = width.kernel * kPanelColumns;
  const int64_t weightsPerPlane = axes[1].kernel * weightsPerLine;
  const int64_t panelStride = shape.filter.taps * kPanelColumns;
  const float* firstWeights =
      run.weights + run.planes.begin * weightsPerPlane + run.lines.begin * weightsPerLine;
  const int64_t planes = run.planes.size();
  const int64_t lines = run.lines.size();
  const int64_t start = run.start;
  const int64_t pixels = run.pixels;
  const int64_t yStride = shape.yStride;
  const int64_t count = channels.size();
  const Epilogue epilogue = run.epilogue;

  for (int64_t channel = channels.begin; channel < channels.end; channel += kLanes) {
    const Vector bias = epilogue.bias != nullptr ? load<kPartial>(epilogue.bias + channel, count)
                                                 : hn::Zero(kFloats);
    Vector sums[kRunPixels];
    RLX_UNROLLED
    for (Vector& sum : sums) sum = bias;
    for (int64_t plane = 0; plane < planes; ++plane) {
      const float* x = run.x + run.firstLineOffset + plane * planeStep + channel;
      const float* weights =
          firstWeights + panelOffset(channel, panelStride) + plane * weightsPerPlane;
      for (int64_t line = 0; line < lines; ++line) {
        accumulateLine<kWidth, kStride, kPartial>(width, start, inside, x + line * lineStep,
                                                  pixelStride, weights + line * weightsPerLine,
                                                  count, sums);
      }
    }
    const Vector lowest = hn::Set(kFloats, epilogue.lowest);
    const Vector highest = hn::Set(kFloats, epilogue.highest);
    float* y = run.y + channel;
    RLX_UNROLLED
    for (int pixel = 0; pixel < kRunPixels; ++pixel) {
      if (HWY_UNLIKELY(pixel >= pixels)) break;
      Vector value = sums[pixel];
      if (HWY_UNLIKELY(epilogue.residual != nullptr)) {
        const float* residual = epilogue.residual + pixel * epilogue.residualStride + channel;
        value = hn::Add(value, load<kPartial>(residual, count));
      }
      store<kPartial>(clamp(value, lowest, highest), y, count);
      advance(y, yStride);
    }
  }
}

auto runKernelFor(const WindowAxis& axis) -> void (*)(const PixelRun&, IndexRange) {
  if (axis.dilation == 1 && axis.stride == 1) {
    if (axis.kernel == 3) return convolveRun<3, 1>;
    if (axis.kernel == 5) return convolveRun<5, 1>;
    if (axis.kernel == 7) return convolveRun<7, 1>;
  } else if (axis.dilation == 1 && axis.stride == 2) {
    if (axis.kernel == 3) return convolveRun<3, 2>;
    if (axis.kernel == 5) return convolveRun<5, 2>;
  }
  return convolveRun<0, 0>;
}

}  // namespace

void convolveDepthwisePixels(const ConvolutionShape& shape, const float* x, const float* weights,
                             float* y, const Epilogue& epilogue, IndexRange pixels) {
  const auto& axes = shape.window.axes;
  const auto kernel = runKernelFor(axes[2]);
  const int64_t channels = shape.filter.groups;
  const int64_t wholeVectors = channels / kLanes * kLanes;
  Pixel pixel = shape.window.pixelAt(pixels.begin);
  for (int64_t number = pixels.begin; number < pixels.end;) {
    auto& position = pixel.position;
    const IndexRange planes = axes[0].tapsInside(position[0]);
    const IndexRange lines = axes[1].tapsInside(position[1]);
    const PixelRun run{
        .shape = shape,
        .x = x + pixel.image * shape.x.image,
        .weights = weights,
        .y = y + number * shape.yStride,
        .epilogue = epilogue.from(number, 0),
        .pixels =
            std::min({int64_t{kRunPixels}, axes[2].output - position[2], pixels.end - number}),
        .planes = planes,
        .lines = lines,
        .firstLineOffset = axes[0].positionOf(position[0], planes.begin) * shape.x.axes[0] +
                           axes[1].positionOf(position[1], lines.begin) * shape.x.axes[1],
        .start = axes[2].positionOf(position[2], 0)};
    kernel(run, {0, wholeVectors});
    if (wholeVectors < channels) convolveRun<0, 0, true>(run, {wholeVectors, channels});
    number += run.pixels;
    position[2] += run.pixels - 1;
    shape.window.advance(pixel);
  }
}

}  // namespace rlx::cpu::HWY_NAMESPACE::dense
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rlx::cpu {

void convolveDepthwise(const Context& context, const ConvolutionShape& shape, const float* x,
                       const float* weights, float* y, const Epilogue& epilogue) {
  const auto convolvePixels = RLX_FOR_ISA(context.isa, dense::convolveDepthwisePixels);
  const int64_t channels = shape.filter.groups;
  const int64_t pixels = shape.window.outputPixels();
  const int64_t width = shape.window.axes[2].output;
  // Parts are whole lines where those are short, and small enough for `finish` to find in cache.
  constexpr int64_t kPartElements = 16 * 1024;
  constexpr int64_t kLongLineUnit = 28;
  const int64_t unit = shape.window.outputLines() >= 7 ? width : kLongLineUnit;
  Split parts = splitAtMost(pixels, unit, kPartElements / channels);
  const double work = 3 * static_cast<double>(pixels * channels * shape.filter.taps);
  const int64_t tasks = std::min(parts.units(), tasksFor(work, context.workerCount()));
  const int64_t partsPerTask = divideRoundingUp(parts.parts, tasks);
  parts.parts = partsPerTask * tasks;
  parallelFor(context, tasks, [&](int64_t task, int worker) {
    for (int64_t part = task * partsPerTask; part < (task + 1) * partsPerTask; ++part) {
      const IndexRange range = parts[part];
      if (range.size() == 0) continue;
      convolvePixels(shape, x, weights, y, epilogue, range);
      epilogue.finishBlock(range, {0, channels}, worker);
    }
  });
}

}  // namespace rlx::cpu
#endif
