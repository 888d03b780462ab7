// Steps between real numbers and the integers that stand for them. These primitives let passes
// see the integers. None is lowered: what no integer kernel takes in becomes plain arithmetic.
#pragma once

#include <optional>

#include "compiler/ir/builder.h"
#include "kernels/quantization.h"

namespace rlx::compiler {

/// (float32) -> the nearest 8-bit integers.
struct Quantize {
  static constexpr std::string_view kName = "quantize";
  Quantization quantization;

  void fields(Fields& field) const;
  Types infer(TypeRule& rule) const;
  static void axes(Axes& axes) { axes.keepAll(); }
  Value simplify(Builder& b, const Values& operands, const Type& result) const;
};

/// (8-bit integers) -> the numbers that they stand for.
struct Dequantize {
  static constexpr std::string_view kName = "dequantize";
  Quantization quantization;
  ElementType element = ElementType::Float32;  ///< Of the result.

  void fields(Fields& field) const;
  Types infer(TypeRule& rule) const;
  static void axes(Axes& axes) { axes.keepAll(); }
};

/// () -> (values - zeros) * scales, of the scales' type. Having no operands, it is never folded.
struct QuantizedConstant {
  static constexpr std::string_view kName = "quantized_constant";
  Tensor values;
  Tensor scales;  ///< These two have the rank of the values, and broadcast to them.
  Tensor zeros;

  void fields(Fields& field) const;
  Types infer(TypeRule& rule) const;
  static void axes(Axes& /*allFixed*/) {}
};

/// (float32) -> (uint8, scale, zero), as ONNX's DynamicQuantizeLinear.
struct DynamicQuantize {
  static constexpr std::string_view kName = "dynamic_quantize";

  static void fields(Fields& /*field*/) {}
  static Types infer(TypeRule& rule);
  static void axes(Axes& /*allFixed*/) {}
};

/// (float32) -> DynamicQuantize's integers less its zero, as float64.
struct DynamicSteps {
  static constexpr std::string_view kName = "dynamic_steps";

  static void fields(Fields& /*field*/) {}
  static Types infer(TypeRule& rule);
  static void axes(Axes& axes) { axes.alignOnly(); }
};

void addFields(Fields& field, std::string_view name, const Quantization& quantization);

// In these, `scale` and `zero` broadcast to x, and `zero` may be null.

/// x / scale, in the type of both, plus zero: rounded, and saturated unless it is a float8 type
/// and `saturates` is false.
Value quantize(Builder& b, Value x, Value scale, Value zero, ElementType element,
               bool saturates = true);
/// (x - zero) * scale, of the scale's type, which is float32 or float64.
Value dequantize(Builder& b, Value x, Value scale, Value zero);
/// x - zero as float64, in which sums of products of 8-bit integers are exact.
Value stepsFromZero(Builder& b, Value x, Value zero);
/// As `dequantize`, but always as plain arithmetic.
Value dequantizeByArithmetic(Builder& b, Value x, Value scale, Value zero);

bool isQuantizationStep(const Node& node);
/// The results of such a node on `operands`, as plain arithmetic.
Values expandQuantizationStep(Builder& b, const Node& node, const Values& operands);

}  // namespace rlx::compiler
