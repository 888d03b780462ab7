#include "kernels/cpu/dense/pooling.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "kernels/cpu/dense/blocking.h"
#include "kernels/cpu/dispatch.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/dense/pooling.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE::dense {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// Pixels of x to be combined into one of y. A large window takes several such batches.
template <typename T>
struct TapBatch {
  std::array<const T*, 32> pixels;
  size_t count = 0;
};

template <bool kMax, typename Tag, typename T>
HWY_INLINE void combineVector(Tag tag, const TapBatch<T>& taps, int64_t channel, T divisor, T* y) {
  auto result = hn::LoadU(tag, taps.pixels[0] + channel);
  auto unordered = hn::IsNaN(result);
  for (size_t tap = 1; tap < taps.count; ++tap) {
    const auto value = hn::LoadU(tag, taps.pixels[tap] + channel);
    result = kMax ? hn::Max(result, value) : hn::Add(result, value);
    if constexpr (kMax) unordered = hn::Or(unordered, hn::IsNaN(value));
  }
  result = kMax ? hn::IfThenElse(unordered, hn::NaN(tag), result)
                : hn::Div(result, hn::Set(tag, divisor));
  hn::StoreU(result, tag, y + channel);
}

template <bool kMax, typename T>
void combine(const TapBatch<T>& taps, int64_t channels, T divisor, T* y) {
  const hn::ScalableTag<T> tag;
  const auto lanes = static_cast<int64_t>(hn::Lanes(tag));
  int64_t channel = 0;
  for (; channel + lanes <= channels; channel += lanes) {
    combineVector<kMax>(tag, taps, channel, divisor, y);
  }
  for (; channel < channels; ++channel) {
    combineVector<kMax>(hn::CappedTag<T, 1>(), taps, channel, divisor, y);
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
  Pixel pixel = shape.window.pixelAt(pixels.begin);
  for (int64_t number = pixels.begin; number < pixels.end; ++number, shape.window.advance(pixel)) {
    T* result = y + number * shape.channels;
    TapBatch<T> taps;
    shape.window.forEachTap(pixel, [&](int64_t, int64_t input) {
      if (taps.count == taps.pixels.size()) {
        combineTaps(taps, shape.channels, 1, result);
        taps.pixels[0] = result;
        taps.count = 1;
      }
      taps.pixels[taps.count++] = x + input * shape.channels;
    });
    if (taps.count == 0) {
      std::fill_n(result, shape.channels, isMax ? -std::numeric_limits<T>::infinity() : 0);
    } else {
      const auto divisor = static_cast<T>(divisorOf(pooling, shape.window, pixel));
      combineTaps(taps, shape.channels, divisor, result);
    }
  }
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
