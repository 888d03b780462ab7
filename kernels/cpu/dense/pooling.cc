#include "kernels/cpu/dense/pooling.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "kernels/cpu/dense/blocking.h"
#include "kernels/cpu/dense/window_runs.h"
#include "kernels/cpu/dispatch.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/dense/pooling.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/dense/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE::dense {
namespace {

/// Pixels of x to be combined into the first of a run of y. A large window takes several batches.
template <typename T>
struct TapBatch {
  std::array<const T*, 32> pixels;
  size_t count = 0;
  int64_t runPixels = 1;
  int64_t step = 0;         ///< In x, from one window of the run to the next.
  bool continuesY = false;  ///< y has what earlier batches gave.
};

template <bool kMax, int kVectors, typename Tag, typename T>
HWY_INLINE void combineVectors(Tag tag, const TapBatch<T>& taps, int64_t offset, T divisor, T* y) {
  constexpr int64_t kWidth = hn::MaxLanes(Tag());
  hn::Vec<Tag> results[kVectors];
  hn::Mask<Tag> unordered[kVectors];
  const T* first = taps.continuesY ? y : taps.pixels[0] + offset;
  RLX_UNROLLED
  for (int vector = 0; vector < kVectors; ++vector) {
    results[vector] = hn::LoadU(tag, first + vector * kWidth);
    unordered[vector] = hn::IsNaN(results[vector]);
  }
  for (size_t tap = taps.continuesY ? 0 : 1; tap < taps.count; ++tap) {
    RLX_UNROLLED
    for (int vector = 0; vector < kVectors; ++vector) {
      const auto value = hn::LoadU(tag, taps.pixels[tap] + offset + vector * kWidth);
      results[vector] = kMax ? hn::Max(results[vector], value) : hn::Add(results[vector], value);
      if constexpr (kMax) unordered[vector] = hn::Or(unordered[vector], hn::IsNaN(value));
    }
  }
  RLX_UNROLLED
  for (int vector = 0; vector < kVectors; ++vector) {
    hn::StoreU(kMax ? hn::IfThenElse(unordered[vector], hn::NaN(tag), results[vector])
                    : hn::Div(results[vector], hn::Set(tag, divisor)),
               tag, y + vector * kWidth);
  }
}

template <bool kMax, typename T>
void combine(const TapBatch<T>& taps, int64_t channels, T divisor, T* y) {
  const hn::ScalableTag<T> tag;
  constexpr int64_t kWidth = hn::MaxLanes(tag);
  constexpr int kWide = 4;
  // Without a stride, the run's pixels are as one with more channels.
  const int64_t pixels = taps.step == channels ? 1 : taps.runPixels;
  const int64_t width = taps.runPixels / pixels * channels;
  for (int64_t pixel = 0; pixel < pixels; ++pixel, y += width) {
    const int64_t offset = pixel * taps.step;
    int64_t at = 0;
    for (; at + kWide * kWidth <= width; at += kWide * kWidth) {
      combineVectors<kMax, kWide>(tag, taps, offset + at, divisor, y + at);
    }
    for (; at + kWidth <= width; at += kWidth) {
      combineVectors<kMax, 1>(tag, taps, offset + at, divisor, y + at);
    }
    for (; at < width; ++at) {
      combineVectors<kMax, 1>(hn::CappedTag<T, 1>(), taps, offset + at, divisor, y + at);
    }
  }
}

int64_t divisorOf(Pooling pooling, const Window& window, const Pixel& pixel) {
  if (pooling == Pooling::Max || pooling == Pooling::Sum) return 1;
  int64_t taps = 1;
  for (int index = 0; index < kWindowAxes; ++index) {
    const WindowAxis& axis = window.axes[index];
    IndexRange bounds{0, axis.input};
    if (pooling == Pooling::AverageWithPadding) {
      bounds = {-axis.padBefore, axis.input + axis.padAfter};
    }
    taps *= axis.tapsWithin(pixel.position[index], bounds).size();
  }
  return taps;
}

}  // namespace

template <typename T>
void poolPixels(Pooling pooling, const PoolingShape& shape, const T* x, T* y, IndexRange pixels) {
  const bool isMax = pooling == Pooling::Max;
  const auto combineTaps = isMax ? combine<true, T> : combine<false, T>;
  const int64_t channels = shape.channels;
  forEachRun(shape.window, pixels, [&](const Pixel& pixel, IndexRange run) HWY_ATTR {
    T* results = y + (pixels.begin + run.begin) * channels;
    TapBatch<T> taps;
    taps.runPixels = run.size();
    taps.step = shape.window.axes[2].stride * channels;
    shape.window.forEachTap(pixel, [&](int64_t, int64_t input) {
      if (taps.count == taps.pixels.size()) {
        combineTaps(taps, channels, 1, results);
        taps.continuesY = true;
        taps.count = 0;
      }
      taps.pixels[taps.count++] = x + input * channels;
    });
    if (taps.count == 0) {
      std::fill_n(results, run.size() * channels, isMax ? -std::numeric_limits<T>::infinity() : 0);
    } else {
      const auto divisor = static_cast<T>(divisorOf(pooling, shape.window, pixel));
      combineTaps(taps, channels, divisor, results);
    }
  });
}

}  // namespace rlx::cpu::HWY_NAMESPACE::dense
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rlx::cpu {
namespace {

template <typename Body>
void forPixelRanges(const Context& context, const PoolingShape& shape, const Body& body) {
  const int64_t pixels = shape.window.outputPixels();
  if (pixels == 0 || shape.channels == 0) return;
  const double work = 4 * static_cast<double>(pixels * (shape.channels + 8)) *
                      static_cast<double>(shape.window.taps());
  const Split tasks{.extent = pixels,
                    .parts = std::min(pixels, shortTasksFor(work, context.workerCount()))};
  parallelFor(context, tasks.parts, [&](int64_t task, int) { body(tasks[task]); });
}

template <typename T>
void locateMaximaOf(const Context& context, const PoolingShape& shape, const T* x, int64_t* y) {
  const auto& axes = shape.window.axes;
  const int64_t imagePixels = axes[0].input * axes[1].input * axes[2].input;
  forPixelRanges(context, shape, [&](IndexRange pixels) {
    for (int64_t number = pixels.begin; number < pixels.end; ++number) {
      const Pixel pixel = shape.window.pixelAt(number);
      const int64_t first = pixel.image * imagePixels;
      int64_t* found = y + number * shape.channels;
      std::fill_n(found, shape.channels, -1);
      shape.window.forEachTap(pixel, [&](int64_t, int64_t input) {
        for (int64_t channel = 0; channel < shape.channels; ++channel) {
          if (found[channel] >= 0) {
            const T best = x[(first + found[channel]) * shape.channels + channel];
            if (std::isnan(best) || x[input * shape.channels + channel] <= best) continue;
          }
          found[channel] = input - first;
        }
      });
    }
  });
}

}  // namespace

void pool(const Context& context, Pooling pooling, const PoolingShape& shape, const float* x,
          float* y) {
  const auto kernel = RLX_FOR_ISA(context.isa, dense::poolPixels<float>);
  forPixelRanges(context, shape, [&](IndexRange pixels) { kernel(pooling, shape, x, y, pixels); });
}

void pool(const Context& context, Pooling pooling, const PoolingShape& shape, const double* x,
          double* y) {
  forPixelRanges(context, shape, [&](IndexRange pixels) {
    HWY_STATIC_NAMESPACE::dense::poolPixels(pooling, shape, x, y, pixels);
  });
}

void locateMaxima(const Context& context, const PoolingShape& shape, const float* x, int64_t* y) {
  locateMaximaOf(context, shape, x, y);
}

void locateMaxima(const Context& context, const PoolingShape& shape, const double* x, int64_t* y) {
  locateMaximaOf(context, shape, x, y);
}

}  // namespace rlx::cpu
#endif
