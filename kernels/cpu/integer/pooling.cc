#include "kernels/cpu/integer/pooling.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/cpu/dense/blocking.h"

namespace rlx::cpu::integer {
namespace {

/// Flipping the top bit orders signed bytes as unsigned ones. The compiler vectorizes this.
template <int kChannels>
void poolChannels(const PoolingShape& shape, const Pixel& pixel, uint8_t flip, const uint8_t* x,
                  uint8_t* y) {
  std::array<uint8_t, kChannels> maxima{};
  shape.window.forEachTap(pixel, [&](int64_t /*tap*/, int64_t input) {
    const uint8_t* source = x + input * shape.channels;
    for (int channel = 0; channel < kChannels; ++channel) {
      const uint8_t value = source[channel] ^ flip;
      maxima[channel] = value > maxima[channel] ? value : maxima[channel];
    }
  });
  for (uint8_t& maximum : maxima) maximum ^= flip;
  std::memcpy(y, maxima.data(), kChannels);
}

}  // namespace

void poolMaxima(const Context& context, const PoolingShape& shape, bool isSigned, const uint8_t* x,
                uint8_t* y) {
  constexpr int kWide = 64;
  constexpr int kNarrow = 16;
  const int64_t pixels = shape.window.outputPixels();
  const int64_t channels = shape.channels;
  if (pixels == 0) return;
  const uint8_t flip = isSigned ? 0x80 : 0;
  const double work =
      static_cast<double>(pixels * channels) * static_cast<double>(shape.window.taps());
  const Split tasks{pixels, 1, std::min(pixels, shortTasksFor(work, context.workerCount()))};
  parallelFor(context, tasks.parts, [&](int64_t task, int /*worker*/) {
    const IndexRange numbers = tasks[task];
    Pixel pixel = shape.window.pixelAt(numbers.begin);
    for (int64_t number = numbers.begin; number < numbers.end; ++number) {
      uint8_t* target = y + number * channels;
      int64_t at = 0;
      for (; at + kWide <= channels; at += kWide) {
        poolChannels<kWide>(shape, pixel, flip, x + at, target + at);
      }
      for (; at + kNarrow <= channels; at += kNarrow) {
        poolChannels<kNarrow>(shape, pixel, flip, x + at, target + at);
      }
      for (; at < channels; ++at) poolChannels<1>(shape, pixel, flip, x + at, target + at);
      shape.window.advance(pixel);
    }
  });
}

}  // namespace rlx::cpu::integer
