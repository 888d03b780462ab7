#include "kernels/cpu/integer/weights.h"

#include <algorithm>
#include <cstring>
#include <initializer_list>

namespace rlx::cpu::integer {
namespace {

bool isRisky(std::initializer_list<int> weights) {
  int positive = 0;
  int negative = 0;
  for (const int weight : weights) {
    positive += std::max(weight, 0);
    negative -= std::min(weight, 0);
  }
  return std::max(positive, negative) > kSafeWeights;
}

void findRisks(const int8_t* panel, int64_t steps, Risks* risks) {
  for (int64_t step = 0; step < steps; step += 2) {
    const int8_t* first = panel + step * kStepBytes;
    const int8_t* second = first + kStepBytes;
    Risks& word = risks[step / kStepsPerWord];
    const uint64_t bit = uint64_t{1} << (step % kStepsPerWord);
    for (int at = 0; at < kStepBytes; at += 2) {
      if (!isRisky({first[at], first[at + 1], second[at], second[at + 1]})) continue;
      word.paired |= bit;
      if (isRisky({first[at], first[at + 1]})) word.single |= bit;
      if (isRisky({second[at], second[at + 1]})) word.single |= bit << 1;
    }
  }
}

void packPanels(const FilterShape& filter, const WeightLayout& layout, const int8_t* values,
                std::byte* packed) {
  auto* risks = reinterpret_cast<Risks*>(packed + layout.risksOffset);
  for (int64_t number = 0; number < filter.groups * layout.groupPanels; ++number) {
    auto* panel = reinterpret_cast<int8_t*>(packed) + number * layout.steps * kStepBytes;
    const int64_t start = number % layout.groupPanels * kPanelColumns;
    const int64_t columns = std::min<int64_t>(kPanelColumns, filter.groupOutputs - start);
    const int8_t* source = values + number / layout.groupPanels * filter.groupOutputs + start;
    for (int64_t k = 0; k < layout.depth; ++k) {
      int8_t* target = panel + k / kStepDepth * kStepBytes + k % kStepDepth;
      for (int64_t column = 0; column < columns; ++column) {
        target[column * kStepDepth] = source[k * filter.outputs() + column];
      }
    }
    findRisks(panel, layout.steps, risks + number * layout.riskWords);
  }
}

void packDepthwise(const FilterShape& filter, const int8_t* values, std::span<const int32_t> zeros,
                   int16_t* pairs) {
  const int64_t padded = roundUp(filter.groups, kPanelColumns);
  for (int64_t tap = 0; tap < filter.taps; ++tap) {
    for (int64_t channel = 0; channel < filter.groups; ++channel) {
      pairs[(tap / 2 * padded + channel) * 2 + tap % 2] =
          static_cast<int16_t>(values[tap * filter.groups + channel] - zeros[channel]);
    }
  }
}

}  // namespace

WeightLayout::WeightLayout(const FilterShape& filter)
    : isDepthwise(filter.groups > 1 && filter.groupInputs == 1 && filter.groupOutputs == 1),
      depth(filter.taps * filter.groupInputs),
      steps(2 * divideRoundingUp(depth, int64_t{2} * kStepDepth)),
      riskWords(divideRoundingUp(steps, kStepsPerWord)),
      groupPanels(divideRoundingUp(filter.groupOutputs, kPanelColumns)) {
  const int64_t panels = filter.groups * groupPanels;
  risksOffset = isDepthwise ? roundUp(depth, 2) * roundUp(filter.groups, kPanelColumns) * 2
                            : panels * steps * kStepBytes;
  sumsOffset = risksOffset + (isDepthwise ? 0 : panels * riskWords * int64_t{sizeof(Risks)});
  bytes = sumsOffset + roundUp(filter.outputs(), 2) * int64_t{sizeof(int32_t)};
}

void packWeights(const FilterShape& filter, const int8_t* values, std::span<const int32_t> zeros,
                 std::byte* packed) {
  const WeightLayout layout(filter);
  std::memset(packed, 0, layout.bytes);
  if (layout.isDepthwise) {
    packDepthwise(filter, values, zeros, reinterpret_cast<int16_t*>(packed));
  } else {
    packPanels(filter, layout, values, packed);
  }
  auto* sums = reinterpret_cast<uint32_t*>(packed + layout.sumsOffset);
  for (int64_t k = 0; k < layout.depth; ++k) {
    for (int64_t column = 0; column < filter.outputs(); ++column) {
      sums[column] += values[k * filter.outputs() + column] - zeros[column];
    }
  }
}

}  // namespace rlx::cpu::integer
