#pragma once

#include <optional>

#include "compiler/ir/ops/dense.h"
#include "kernels/quantization.h"

namespace rlx::compiler {

/// (x, absent, the epilogue's operands...) -> a MatMul or a Conv of 8-bit integers by constant
/// ones, with exact sums. kernels/cpu/integer/finish.h says what becomes of those. Only passes
/// make these, from nodes whose shapes were checked.
struct IntegerProduct {
  static constexpr std::string_view kName = "integer_product";
  Shape shape;                     ///< Of the result.
  std::optional<Sliding> sliding;  ///< Empty for a matmul.
  int64_t groups = 1;
  /// Of x, whose scale is already part of `scales`. Empty where x is float32, and is quantized as
  /// DynamicQuantize does it.
  std::optional<Quantization> input;
  bool appliesDynamicScale = false;
  Tensor weights;  ///< [kernel..., channels / groups, outputs], or [depth, columns].

  // These three have a number for each column.
  Tensor weightZeros;
  std::optional<Tensor> offsets;
  std::optional<Tensor> scales;  ///< Empty where the result is int32.

  std::optional<Quantization> rounding;
  float roundedScale = 1;
  std::optional<Quantization> residual;
  std::optional<Quantization> result;
  Epilogue epilogue;

  void fields(Fields& field) const;
  Types infer(TypeRule& rule) const;
  static void axes(Axes& /*allFixed*/) {}
};

/// Adds `op` in place of the product that made `old`, whose origin it keeps.
Value addInPlaceOf(Builder& b, Value old, const IntegerProduct& op, const Values& operands);

}  // namespace rlx::compiler
