// The one layout in which plans store 8-bit weights. Every CPU reads it as it lies.
//
// The depth, [taps, group inputs], is padded with zeros to an even number of *steps* of 4. Each
// group's outputs are padded to *panels* of 16. In order, the layout holds:
//
//   int8  values[panels][steps][16][4]
//   Risks risks[panels][steps / 64, rounded up]
//   int32 sums[outputs]                           of each column's weights less their zero point
//
// A depthwise filter has no risks, and in place of the values has its weights less their zero
// points, as int16[taps / 2, rounded up][outputs, padded to 16][2].
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/cpu/dense/convolution_shape.h"

namespace rlx::cpu::integer {

inline constexpr int kStepDepth = 4;
inline constexpr int kPanelColumns = 16;
inline constexpr int kStepBytes = kStepDepth * kPanelColumns;
inline constexpr int kStepsPerWord = 64;

/// AVX2 multiplies bytes fastest into 16-bit sums, each of two neighbours in a step. Such a sum
/// fits if its unsigned activations add up to no more than this...
inline constexpr int kSafeActivations = 256;
/// ...or if neither its positive weights nor its negative ones add up to more than this.
inline constexpr int kSafeWeights = 128;

/// A bit for each of 64 steps in which one operand alone doesn't show that every such sum fits.
struct Risks {
  uint64_t single = 0;
  /// The same for two steps whose 16-bit sums are added up, at the bit of the first.
  uint64_t paired = 0;
};

struct WeightLayout {
  explicit WeightLayout(const FilterShape& filter = {});

  bool isDepthwise;
  int64_t depth;
  int64_t steps;
  int64_t riskWords;  ///< Of a panel.
  int64_t groupPanels;
  int64_t risksOffset;  ///< These three count bytes, and are multiples of 8.
  int64_t sumsOffset;
  int64_t bytes;
};

/// `values` are dense [taps, group inputs, outputs], and `zeros` has a zero point for each output.
void packWeights(const FilterShape& filter, const int8_t* values, std::span<const int32_t> zeros,
                 std::byte* packed);

}  // namespace rlx::cpu::integer
