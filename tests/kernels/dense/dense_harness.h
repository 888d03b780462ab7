// Random operands, and the check of a kernel with its epilogue against float64 sums.
#pragma once

#include <array>
#include <cmath>
#include <cstring>
#include <random>
#include <vector>

#include "kernels/cpu/dense/epilogue.h"
#include "kernels/cpu/dense/window.h"
#include "tests/support/kernel_harness.h"

namespace rlx::testing {

inline std::vector<float> randomFloats(int64_t count, uint32_t seed) {
  std::minstd_rand generator(seed);
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(generator() % 2001) / 1000 - 1;
  return values;
}

template <typename T>
double largestError(const T* actual, const std::vector<double>& expected) {
  double largest = 0;
  for (size_t index = 0; index < expected.size(); ++index) {
    if (actual[index] == expected[index]) continue;
    const double error = std::abs(actual[index] - expected[index]);
    if (std::isnan(error)) return error;
    largest = std::max(largest, error);
  }
  return largest;
}

/// Fills in the output's extent.
inline cpu::WindowAxis sliding(cpu::WindowAxis axis) {
  const int64_t reach = (axis.kernel - 1) * axis.dilation + 1;
  axis.output = (axis.input + axis.padBefore + axis.padAfter - reach) / axis.stride + 1;
  return axis;
}

/// The input pixel under a tap, numbered through all images, or -1 in the padding.
inline int64_t pixelUnder(const cpu::Window& window, int64_t output, int64_t tap) {
  int64_t pixel = 0;
  int64_t stride = 1;
  for (int index = cpu::kWindowAxes - 1; index >= 0; --index) {
    const cpu::WindowAxis& axis = window.axes[index];
    const int64_t position =
        output % axis.output * axis.stride + tap % axis.kernel * axis.dilation - axis.padBefore;
    if (position < 0 || position >= axis.input) return -1;
    pixel += position * stride;
    stride *= axis.input;
    output /= axis.output;
    tap /= axis.kernel;
  }
  return pixel + output * stride;
}

inline int64_t inputPixels(const cpu::Window& window) {
  return window.batch * window.axes[0].input * window.axes[1].input * window.axes[2].input;
}

/// Runs `makeKernel(context)` bare and with a whole epilogue, whose residual is y itself, in every
/// context. `sums` are the exact results, `columns` to a row.
template <typename MakeKernel>
void checkProduct(const MakeKernel& makeKernel, const float* left, const float* right,
                  const std::vector<double>& sums, int64_t columns, double tolerance) {
  const auto count = static_cast<int64_t>(sums.size());
  const Guarded<float> bias(randomFloats(columns, 11));
  const std::vector<float> residual = randomFloats(count, 12);
  std::vector<double> finished(count);
  for (int64_t index = 0; index < count; ++index) {
    finished[index] =
        2 * std::clamp(sums[index] + bias[index % columns] + residual[index], -1.0, 4.0);
  }
  struct Result {
    float* y;
    int64_t columns;
  };
  const auto doubleBlock = [](const void* closure, cpu::IndexRange rows, cpu::IndexRange range,
                              int) {
    const auto& result = *static_cast<const Result*>(closure);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      for (int64_t column = range.begin; column < range.end; ++column) {
        result.y[row * result.columns + column] *= 2;
      }
    }
  };

  std::vector<float> alone;
  forEachContext([&](cpu::Context context) {
    const auto kernel = makeKernel(context);
    const Guarded<std::byte> scratch(kernel.scratchBytes());
    context.scratch = scratch.data();
    const Guarded<float> bare(count);
    kernel.run(context, left, right, bare.data());
    CHECK(largestError(bare.data(), sums) <= tolerance);

    const Guarded<float> y(residual);
    const Result result{y.data(), columns};
    kernel.run(context, left, right, y.data(),
               {bias.data(), y.data(), columns, -1, 4, doubleBlock, &result});
    CHECK(largestError(y.data(), finished) <= 2 * tolerance);
    if (context.workers == nullptr) alone = y.values();
    CHECK(std::equal(alone.begin(), alone.end(), y.data()));
  });
}

/// For sums of `depth` products of values within ±1: errors add like a random walk.
inline double toleranceFor(int64_t depth) {
  return 1e-6 + 1e-7 * static_cast<double>(depth);
}

}  // namespace rlx::testing
