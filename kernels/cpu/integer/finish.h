// What becomes of the int32 sums of an integer product.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "kernels/cpu/dense/epilogue.h"
#include "kernels/cpu/integer/tile.h"
#include "kernels/quantization.h"

namespace rlx::cpu::integer {

/// With `sum` the product of the operands less their zero points, plus offsets[column], an int32
/// y is that sum. Any other is
///
///   y = encode(clamp(round(sum * scales[column] + bias[column]) + residual))
///
/// where `round` quantizes by `rounding` and dequantizes again, with `roundedScale` as the scale,
/// and `encode` quantizes by `result`.
struct Output {
  const int32_t* offsets = nullptr;      ///< May be null.
  const float* scales = nullptr;         ///< Null for an int32 y.
  std::optional<Quantization> rounding;  ///< Only where there is a residual.
  float roundedScale = 1;
  std::optional<Quantization> residual;  ///< Set where the epilogue's residual is of 8 bits.
  std::optional<Quantization> result;    ///< Set where y is.
  /// Gives the bias, the residual and the clamp. Its `finish` is called only for a float32 y.
  Epilogue epilogue;
  std::byte* y = nullptr;
  int64_t yStride = 0;
};

/// Turns products of the operands as they are stored into y, for up to kTileColumns columns.
struct Finisher {
  struct Input {
    int32_t zero = 0;  ///< Of the activations, as unsigned bytes.
    float scale = 1;   ///< Multiplies the output's scales.
    const int32_t* columnSums = nullptr;
    const int32_t* weightZeros = nullptr;  ///< Null where all are 0.
  };

  /// `sums` has aligned rows of kTileColumns, and may be changed. `rowSums` adds up each row's
  /// activations, and is read only where the weights have zero points.
  void (*finish)(const Finisher& self, int32_t* sums, const int32_t* rowSums, IndexRange rows);

  const Output* output;
  IndexRange columns;
  bool hasWeightZeros;
  alignas(kScratchAlignment) std::array<int32_t, kTileColumns> offsets;
  std::array<int32_t, kTileColumns> weightZeros;
  /// These two count steps of the rounding, or else of the result.
  std::array<float, kTileColumns> scales;
  std::array<float, kTileColumns> bias;
};

void prepareFinisher(Isa isa, const Output& output, const Finisher::Input& input,
                     IndexRange columns, Finisher& finisher);

}  // namespace rlx::cpu::integer
