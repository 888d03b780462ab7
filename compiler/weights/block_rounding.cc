#include "compiler/weights/block_rounding.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

namespace rlx::compiler {
namespace {

constexpr uint32_t kDroppedBits = 0xFFFF;

float nearestBfloat16(float value) {
  return std::bit_cast<float>((std::bit_cast<uint32_t>(value) + kDroppedBits / 2) & ~kDroppedBits);
}

/// A normal bfloat16 of at least this magnitude, so that its inverse is finite.
float scaleOf(float magnitude) {
  const auto bits = std::bit_cast<uint32_t>(std::max(magnitude, std::numeric_limits<float>::min()));
  return std::bit_cast<float>((bits + kDroppedBits) & ~kDroppedBits);
}

std::pair<float, float> rangeWithZero(std::span<const float> values) {
  float lowest = 0;
  float highest = 0;
  for (const float value : values) {
    lowest = std::min(lowest, value);
    highest = std::max(highest, value);
  }
  return {lowest, highest};
}

void assignCodes(std::span<const float> values, float largestCode, CodeBlock& block) {
  const float inverse = 1 / block.scale;
  const float offset = block.zero + 0.5F;
  const float* source = values.data();
  for (size_t index = 0; index < values.size(); ++index) {
    const float code = source[index] * inverse + offset;
    block.codes[index] = static_cast<uint8_t>(std::min(std::max(code, 0.0F), largestCode));
  }
}

/// Sets the scale and zero of the line that passes closest to the values, given their codes.
void fitLine(std::span<const float> values, CodeBlock& block) {
  double codes = 0;
  double squares = 0;
  double total = 0;
  double products = 0;
  for (size_t index = 0; index < values.size(); ++index) {
    const double code = block.codes[index];
    codes += code;
    squares += code * code;
    total += values[index];
    products += code * values[index];
  }
  const auto count = static_cast<double>(values.size());
  const double spread = count * squares - codes * codes;
  if (spread <= 0) return;
  block.scale = scaleOf(static_cast<float>((count * products - codes * total) / spread));
  block.zero = nearestBfloat16(static_cast<float>((codes - total / block.scale) / count));
}

/// Of some scales from `least` up, the one whose codes pass closest to the values that matter. No
/// value is beyond the codes of any of them.
float bestScale(std::span<const float> values, std::span<const float> importance, float least,
                float middle) {
  constexpr int kTrials = 8;
  // Each moves the largest value by a third of a code, or else to the next bfloat16.
  const float step = std::max(1 / (3 * middle), 1.0F / 128);
  std::array<float, kTrials> scales;
  std::array<float, kTrials> inverses;
  for (int trial = 0; trial < kTrials; ++trial) {
    scales[trial] = scaleOf(least * (1 + static_cast<float>(trial) * step));
    inverses[trial] = 1 / scales[trial];
  }
  constexpr float kRounder = 0x1.8p23F;  // Leaves a small number no bits for a fraction.
  std::array<float, kTrials> errors{};
  for (size_t index = 0; index < values.size(); ++index) {
    for (int trial = 0; trial < kTrials; ++trial) {
      const float exact = values[index] * inverses[trial];
      const float error = exact + kRounder - kRounder - exact;
      errors[trial] += importance[index] * error * error;
    }
  }
  for (int trial = 0; trial < kTrials; ++trial) {
    const float growth = scales[trial] * inverses[0];
    errors[trial] *= growth * growth;
  }
  return scales[std::ranges::min_element(errors) - errors.begin()];
}

}  // namespace

CodeBlock roundAroundMiddle(std::span<const float> values, std::span<const float> importance,
                            int bits) {
  const auto middle = static_cast<float>(1 << (bits - 1));
  const auto [lowest, highest] = rangeWithZero(values);
  // There is one more code below the middle than above it, and the longer side gets those.
  const float least =
      std::max(std::max(-lowest, highest) / middle, std::min(-lowest, highest) / (middle - 0.5F));
  const float scale = bestScale(values, importance, least, middle);
  CodeBlock block{.scale = highest > -lowest ? -scale : scale, .zero = middle};
  assignCodes(values, 2 * middle - 1, block);
  return block;
}

CodeBlock roundToInt4(std::span<const float> values) {
  constexpr float kLargestCode = 15;
  constexpr int kFits = 2;
  // The range includes 0, which keeps the zero small enough for the 8 bits that it is given.
  const auto [lowest, highest] = rangeWithZero(values);
  CodeBlock block{.scale = scaleOf(highest / kLargestCode - lowest / kLargestCode)};
  block.zero = nearestBfloat16(-lowest / block.scale);
  assignCodes(values, kLargestCode, block);
  for (int fit = 0; fit < kFits; ++fit) {
    CodeBlock fitted = block;
    fitLine(values, fitted);
    if (std::abs(fitted.zero) > 2 * kLargestCode) break;
    block = fitted;
    assignCodes(values, kLargestCode, block);
  }
  return block;
}

}  // namespace rlx::compiler
