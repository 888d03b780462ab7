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

constexpr int kLineFloats = 16;
/// Images up to this size are still in the second-level cache, where prefetching only costs time.
constexpr int64_t kCachedElements = int64_t{128} * 1024;

/// Neighbours in one line of the output.
struct PixelLine {
  const ConvolutionShape& shape;
  const float* x;        ///< The line under the first tap that is inside the image.
  const float* weights;  ///< Of that tap's line.
  int64_t planes;        ///< Taps inside the image.
  int64_t lines;
  float* y;
  Epilogue epilogue;
  IndexRange positions;
};

/// What is known of a convolution when its kernel is compiled. A width of 0 takes any geometry.
struct Form {
  int width = 0;
  int stride = 0;
  int group = 1;
  bool isPartial = false;  ///< For the last few channels.

  constexpr int columns() const { return (kRunPixels - 1) * stride + width; }
};

/// For each lane, input `member` of its group. A vector that lies within one group is given the
/// address of that group.
template <Form kForm>
HWY_INLINE Vector loadInputs(const float* x, int member, int64_t count) {
  if constexpr (kForm.group == 1) {
    return load<kForm.isPartial>(x, count);
  } else if constexpr (kForm.group >= kLanes) {
    return hn::Set(kFloats, x[member]);
  } else {
    const hn::RebindToSigned<Floats> integers;
    const Vector inputs = load<kForm.isPartial>(x, count);
    if constexpr (kForm.group == 4) {
      const auto bytes = hn::Set(integers, 0x03020100 + 0x04040404 * member);
      return hn::BitCast(kFloats, hn::TableLookupBytes(hn::BitCast(integers, inputs), bytes));
    } else {
      const auto groups = hn::And(hn::Iota(integers, 0), hn::Set(integers, -kForm.group));
      const auto lanes = hn::Add(groups, hn::Set(integers, member));
      return hn::TableLookupLanes(inputs, hn::IndicesFromVec(kFloats, lanes));
    }
  }
}

/// Up to kRunPixels pixels of a line, as their taps see the input.
struct Run {
  int64_t start;    ///< The position in a line that the first pixel's first tap reads.
  uint32_t inside;  ///< Bit k is set if position start + k is not padding.
  int64_t pixelStride;
  int64_t count;  ///< Of the channels in a partial vector.
};

/// Adds one line of taps to the sums. With the width known each input is loaded once, and serves
/// every pixel that it lies under. A regular run has padding only within half a window of its ends.
template <Form kForm, bool kIsRegular>
HWY_INLINE void accumulateLine(const WindowAxis& axis, Run run, const float* line, int member,
                               const float* weights, Vector (&sums)[kRunPixels]) {
  constexpr int64_t kTapStride = kForm.group * kPanelColumns;
  if constexpr (kForm.width == 0) {
    for (int64_t tap = 0; tap < axis.kernel; ++tap) {
      const Vector weight = hn::LoadU(kFloats, weights + tap * kTapStride);
      RLX_UNROLLED
      for (int pixel = 0; pixel < kRunPixels; ++pixel) {
        const int64_t position = run.start + pixel * axis.stride + tap * axis.dilation;
        if (position < 0 || position >= axis.input) continue;
        const Vector input =
            loadInputs<kForm>(line + position * run.pixelStride, member, run.count);
        sums[pixel] = hn::MulAdd(input, weight, sums[pixel]);
      }
    }
  } else {
    Vector taps[kForm.width];
    RLX_UNROLLED
    for (int tap = 0; tap < kForm.width; ++tap) {
      taps[tap] = hn::LoadU(kFloats, weights + tap * kTapStride);
    }
    // As a number, since it starts in the padding.
    auto address = reinterpret_cast<uintptr_t>(line) + run.start * run.pixelStride * sizeof(float);
    advance(run.inside, 0);
    constexpr int kColumns = kForm.columns();
    RLX_UNROLLED
    for (int column = 0; column < kColumns; ++column) {
      const int margin = std::min(column, kColumns - 1 - column);
      if ((kIsRegular && margin >= kForm.width / 2) ||
          HWY_LIKELY((run.inside >> column & 1) != 0)) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        const Vector input = loadInputs<kForm>(reinterpret_cast<const float*>(address), member, 0);
        RLX_UNROLLED
        for (int pixel = 0; pixel < kRunPixels; ++pixel) {
          const int tap = column - pixel * kForm.stride;
          if (tap >= 0 && tap < kForm.width) accumulateInPlace(sums[pixel], input, taps[tap]);
        }
      }
      advance(address, run.pixelStride * int64_t{sizeof(float)});
    }
  }
}

/// A run hops from pixel to pixel, which the hardware doesn't foresee. So each vector of channels
/// asks for its share of the `kPixels` dense pixels that start at `pixels`.
template <int kPixels>
HWY_INLINE void prefetchShare(uintptr_t pixels, int64_t channel) {
  RLX_UNROLLED
  for (int offset = 0; offset < kPixels * kLanes; offset += kLineFloats) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the address may lie past the image.
    __builtin_prefetch(
        reinterpret_cast<void*>(pixels + (channel * kPixels + offset) * sizeof(float)));
  }
}

template <Form kForm, bool kIsRegular>
HWY_NOINLINE void convolveRun(const PixelLine& line, int64_t done, Run run, IndexRange channels) {
  const ConvolutionShape& shape = line.shape;
  const auto& axes = shape.window.axes;
  const int64_t lineStep = axes[1].dilation * shape.x.axes[1];
  const int64_t planeStep = axes[0].dilation * shape.x.axes[0];
  const int64_t weightsPerLine =
      (kForm.width > 0 ? kForm.width : axes[2].kernel) * kForm.group * kPanelColumns;
  const int64_t weightsPerPlane = axes[1].kernel * weightsPerLine;
  const int64_t panelStride = shape.filter.taps * kForm.group * kPanelColumns;
  const int64_t planes = kIsRegular ? 1 : line.planes;
  const int64_t lines = line.lines;
  const int64_t pixels = kIsRegular ? kRunPixels : line.positions.size() - done;
  const int64_t yStride = shape.yStride;
  const Epilogue epilogue = line.epilogue.from(done, 0);
  float* const results = line.y + done * yStride;
  constexpr int kStep = kRunPixels * kForm.stride;
  const uintptr_t nextInputs =
      reinterpret_cast<uintptr_t>(line.x) +
      ((lines - 1) * lineStep + (run.start + kStep + kForm.width / 2) * run.pixelStride) *
          sizeof(float);

  for (int64_t channel = channels.begin; channel < channels.end; channel += kLanes) {
    if (kIsRegular && shape.x.image > kCachedElements) {
      prefetchShare<kStep>(nextInputs, channel);
      if (kForm.stride == 2) prefetchShare<kStep>(nextInputs - lineStep * sizeof(float), channel);
    }
    const Vector bias = epilogue.bias != nullptr
                            ? load<kForm.isPartial>(epilogue.bias + channel, run.count)
                            : hn::Zero(kFloats);
    Vector sums[kRunPixels];
    RLX_UNROLLED
    for (Vector& sum : sums) sum = bias;
    for (int64_t plane = 0; plane < planes; ++plane) {
      const float* x = line.x + plane * planeStep + (channel & -kForm.group);
      const float* weights =
          line.weights + panelOffset(channel, panelStride) + plane * weightsPerPlane;
      for (int64_t tap = 0; tap < lines; ++tap) {
        for (int member = 0; member < kForm.group; ++member) {
          accumulateLine<kForm, kIsRegular>(axes[2], run, x + tap * lineStep, member,
                                            weights + tap * weightsPerLine + member * kPanelColumns,
                                            sums);
        }
      }
    }
    const Vector lowest = hn::Set(kFloats, epilogue.lowest);
    const Vector highest = hn::Set(kFloats, epilogue.highest);
    float* y = results + channel;
    RLX_UNROLLED
    for (int pixel = 0; pixel < kRunPixels; ++pixel) {
      if (HWY_UNLIKELY(pixel >= pixels)) break;
      Vector value = sums[pixel];
      if (!kIsRegular && HWY_UNLIKELY(epilogue.residual != nullptr)) {
        const float* residual = epilogue.residual + pixel * epilogue.residualStride + channel;
        value = hn::Add(value, load<kForm.isPartial>(residual, run.count));
      }
      store<kForm.isPartial>(clamp(value, lowest, highest), y, run.count);
      advance(y, yStride);
    }
  }
}

template <Form kForm>
void convolveLine(const PixelLine& line) {
  const WindowAxis& width = line.shape.window.axes[2];
  const int64_t channels = line.shape.filter.outputs();
  const int64_t whole = channels & -kLanes;
  constexpr int kMargin = kForm.width / 2;
  constexpr uint32_t kMiddle = ((1U << (kForm.columns() - 2 * kMargin)) - 1) << kMargin;
  const bool isPlain = line.planes == 1 && line.epilogue.residual == nullptr;
  for (int64_t done = 0; done < line.positions.size(); done += kRunPixels) {
    const int64_t start = width.positionOf(line.positions.begin + done, 0);
    const auto bitsBelow = [&](int64_t position) {
      return (uint32_t{1} << std::clamp<int64_t>(position - start, 0, 31)) - 1;
    };
    const Run run{.start = start,
                  .inside = bitsBelow(width.input) & ~bitsBelow(0),
                  .pixelStride = line.shape.x.axes[2],
                  .count = channels - whole};
    if (isPlain && done + kRunPixels <= line.positions.size() &&
        (run.inside & kMiddle) == kMiddle) {
      convolveRun<kForm, (kForm.width > 0)>(line, done, run, {0, whole});
    } else {
      convolveRun<kForm, false>(line, done, run, {0, whole});
    }
    if (whole < channels) {
      constexpr Form kRest{.group = kForm.group, .isPartial = true};
      convolveRun<kRest, false>(line, done, run, {whole, channels});
    }
  }
}

using LineKernel = void (*)(const PixelLine&);

template <int kGroup>
LineKernel lineKernelFor(const WindowAxis& axis) {
  const auto is = [&](int64_t width, int64_t stride) {
    return axis.dilation == 1 && axis.kernel == width && axis.stride == stride;
  };
  // Few machines have only SSE2, so its code is kept small.
  constexpr bool kHasRarerForms = HWY_TARGET != HWY_SSE2;
  if constexpr (kGroup == 1 || kHasRarerForms) {
    if (is(3, 1)) return convolveLine<Form{3, 1, kGroup}>;
    if (is(3, 2)) return convolveLine<Form{3, 2, kGroup}>;
  }
  if constexpr (kGroup == 1 && kHasRarerForms) {
    if (is(5, 1)) return convolveLine<Form{5, 1}>;
    if (is(5, 2)) return convolveLine<Form{5, 2}>;
    if (is(7, 1)) return convolveLine<Form{7, 1}>;
  }
  return convolveLine<Form{.group = kGroup}>;
}

}  // namespace

void convolveDepthwisePixels(const ConvolutionShape& shape, const float* x, const float* weights,
                             float* y, const Epilogue& epilogue, IndexRange pixels) {
  const auto& axes = shape.window.axes;
  const int64_t group = shape.filter.groupInputs;
  LineKernel kernel = lineKernelFor<1>(axes[2]);
  if (group > 1) kernel = group == 4 ? lineKernelFor<4>(axes[2]) : lineKernelFor<8>(axes[2]);
  Pixel pixel = shape.window.pixelAt(pixels.begin);
  for (int64_t number = pixels.begin; number < pixels.end;) {
    auto& position = pixel.position;
    const IndexRange planes = axes[0].tapsInside(position[0]);
    const IndexRange lines = axes[1].tapsInside(position[1]);
    const int64_t count = std::min(axes[2].output - position[2], pixels.end - number);
    const int64_t firstTap = (planes.begin * axes[1].kernel + lines.begin) * axes[2].kernel;
    const int64_t offset = pixel.image * shape.x.image +
                           axes[0].positionOf(position[0], planes.begin) * shape.x.axes[0] +
                           axes[1].positionOf(position[1], lines.begin) * shape.x.axes[1];
    const bool readsImage = planes.size() > 0 && lines.size() > 0;
    kernel({.shape = shape,
            .x = readsImage ? x + offset : x,
            .weights = readsImage ? weights + firstTap * group * kPanelColumns : weights,
            .planes = planes.size(),
            .lines = lines.size(),
            .y = y + number * shape.yStride,
            .epilogue = epilogue.from(number, 0),
            .positions = {position[2], position[2] + count}});
    number += count;
    position[2] += count - 1;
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
  const int64_t channels = shape.filter.outputs();
  const int64_t pixels = shape.window.outputPixels();
  const int64_t width = shape.window.axes[2].output;
  // Parts are whole lines where those are short, and small enough for `finish` to find in cache.
  constexpr int64_t kPartElements = 16 * 1024;
  constexpr int64_t kLongLineUnit = 28;
  // Under a very large window they are smaller still, since nothing stops a part.
  constexpr int64_t kMostPartWork = int64_t{1} << 27;
  const int64_t mostPixels = kMostPartWork / std::max<int64_t>(1, channels * shape.filter.taps);
  const bool takesLines = shape.window.outputLines() >= 7 && width <= mostPixels;
  Split parts = splitAtMost(pixels, takesLines ? width : kLongLineUnit,
                            std::min(kPartElements / channels, mostPixels));
  const double work = static_cast<double>(pixels * channels * shape.filter.taps) *
                      static_cast<double>(shape.filter.groupInputs + 2);
  const int64_t tasks = std::min(parts.units(), tasksFor(work, context.workerCount()));
  const int64_t partsPerTask = divideRoundingUp(parts.parts, tasks);
  parts.parts = partsPerTask * tasks;
  parallelFor(context, tasks, [&](int64_t task, int worker) {
    for (int64_t part = task * partsPerTask; part < (task + 1) * partsPerTask; ++part) {
      const IndexRange range = parts[part];
      if (context.mustStop()) return;
      if (range.size() == 0) continue;
      convolvePixels(shape, x, weights, y, epilogue, range);
      epilogue.finishBlock(range, {0, channels}, worker);
    }
  });
}

}  // namespace rlx::cpu
#endif
