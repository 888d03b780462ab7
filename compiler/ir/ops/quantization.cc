#include "compiler/ir/ops/quantization.h"

#include "compiler/ir/float16.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

using enum ElementType;

/// Empty unless one constant scale and zero serve a whole tensor of 8-bit integers.
std::optional<Quantization> uniformQuantization(ElementType type, Value scale, Value zero) {
  const std::optional<double> step = splatOf(scale);
  const std::optional<double> origin = zero ? splatOf(zero) : 0.0;
  if (!isByteInteger(type) || !step || !origin) return {};
  const Quantization quantization{type, static_cast<float>(*step), static_cast<int32_t>(*origin)};
  if (!quantization.isValid() || quantization.scale != *step) return {};
  return quantization;
}

Value quantizeByArithmetic(Builder& b, Value x, Value scale, Value zero, ElementType element,
                           bool saturates) {
  const ElementType wide = computeTypeOf(x.element());
  // ONNX states the quotient's precision, on which the integer depends.
  const Value quotient = divide(b, cast(b, x, wide), cast(b, scale, wide));
  Value y = cast(b, roundedCast(b, quotient, x.element()), wide);
  if (isInteger(element)) y = applyFunction(b, Function::Round, {y});
  if (zero && splatOf(zero) != 0) y = add(b, y, cast(b, zero, wide));
  if (const int bits = traitsOf(element).bits; isInteger(element) && bits < 8) {
    // A cast to these types wraps.
    const int lowest = isSignedInteger(element) ? -(1 << (bits - 1)) : 0;
    y = minimum(b, maximum(b, y, scalarLike(b, lowest, y)),
                scalarLike(b, lowest + (1 << bits) - 1, y));
  }
  const bool isFloat8 = isFloat(element) && traitsOf(element).bits == 8;
  if (isFloat8 && saturates) return b.add(Elementwise{Function::SaturatingCast, element}, {y});
  return cast(b, y, element);
}

Values quantizeDynamically(Builder& b, Value x) {
  const Value nothing = scalar(b, 0, Float32);
  const auto extreme = [&](Reduction reduction) {
    return reshape(b, reduce(b, x, reduction, axisRange(0, x.rank())), {});
  };
  const Value lowest = minimum(b, extreme(Reduction::Min), nothing);
  const Value highest = maximum(b, extreme(Reduction::Max), nothing);
  // ONNX's formula would divide a tensor of zeros by zero. ONNX Runtime gives it a scale of 1.
  const Value scale = where(b, equal(b, lowest, highest), scalar(b, 1, Float32),
                            divide(b, subtract(b, highest, lowest), scalar(b, UINT8_MAX, Float32)));
  const Value zero = quantizeByArithmetic(b, subtract(b, nothing, lowest), scale, {}, Uint8, true);
  return {quantizeByArithmetic(b, x, scale, zero, Uint8, true), scale, zero};
}

}  // namespace

void addFields(Fields& field, std::string_view name, const Quantization& quantization) {
  field(name, quantization.type);
  field("scale", quantization.scale);
  field("zero", quantization.zero);
}

void Quantize::fields(Fields& field) const {
  addFields(field, "to", quantization);
}

Types Quantize::infer(TypeRule& rule) const {
  TypeRule::requireElement(rule.operand(0), Float32);
  return {{quantization.type, rule.operand(0).shape()}};
}

Value Quantize::simplify(Builder& /*b*/, const Values& operands, const Type& /*result*/) const {
  const auto* inverse = producedBy<Dequantize>(operands[0]);
  if (inverse == nullptr || inverse->quantization != quantization) return {};
  return operands[0].producer()->operands[0];
}

void Dequantize::fields(Fields& field) const {
  addFields(field, "from", quantization);
  field("to", element);
}

Types Dequantize::infer(TypeRule& rule) const {
  TypeRule::requireElement(rule.operand(0), quantization.type);
  return {{element, rule.operand(0).shape()}};
}

void QuantizedConstant::fields(Fields& field) const {
  field("values", values);
  field("scales", scales);
  field("zeros", zeros);
}

Types QuantizedConstant::infer(TypeRule& rule) const {
  const Shape shape = shapeOf(values.shape());
  rule.requireBroadcastable(shapeOf(scales.shape()), shape);
  rule.requireBroadcastable(shapeOf(zeros.shape()), shape);
  return {{scales.type(), shape}};
}

Types DynamicQuantize::infer(TypeRule& rule) {
  TypeRule::requireElement(rule.operand(0), Float32);
  return {{Uint8, rule.operand(0).shape()}, {Float32, {}}, {Uint8, {}}};
}

Types DynamicSteps::infer(TypeRule& rule) {
  TypeRule::requireElement(rule.operand(0), Float32);
  return {{Float64, rule.operand(0).shape()}};
}

Value quantize(Builder& b, Value x, Value scale, Value zero, ElementType element, bool saturates) {
  const std::optional<Quantization> uniform = uniformQuantization(element, scale, zero);
  if (uniform && x.element() == Float32) return b.add(Quantize{*uniform}, {x});
  return quantizeByArithmetic(b, x, scale, zero, element, saturates);
}

Value dequantize(Builder& b, Value x, Value scale, Value zero) {
  if (constantOf(x) == nullptr) {
    const std::optional<Quantization> uniform = uniformQuantization(x.element(), scale, zero);
    if (uniform) return b.add(Dequantize{*uniform, scale.element()}, {x});
  } else if (x.rank() >= 2 && elementSize(x.element()) == 1) {
    // Only weights and tables are kept: importers must still see biases and bounds as constants.
    const Tensor* scales = constantOf(withRank(b, scale, x.rank()));
    const Tensor* zeros = constantOf(withRank(b, zero ? zero : scalarLike(b, 0, x), x.rank()));
    if (scales != nullptr && zeros != nullptr) {
      return b.add(QuantizedConstant{*constantOf(x), *scales, *zeros}, {});
    }
  }
  return dequantizeByArithmetic(b, x, scale, zero);
}

Value stepsFromZero(Builder& b, Value x, Value zero) {
  if (producedBy<DynamicQuantize>(x) != nullptr && zero == x.producer()->results[2]) {
    return b.add(DynamicSteps{}, {x.producer()->operands[0]});
  }
  return dequantize(b, x, scalar(b, 1, Float64), zero);
}

Value dequantizeByArithmetic(Builder& b, Value x, Value scale, Value zero) {
  Value steps = cast(b, x, scale.element());
  if (zero && splatOf(zero) != 0) steps = subtract(b, steps, cast(b, zero, scale.element()));
  return multiply(b, steps, scale);
}

bool isQuantizationStep(const Node& node) {
  return node.as<Quantize>() != nullptr || node.as<Dequantize>() != nullptr ||
         node.as<QuantizedConstant>() != nullptr || node.as<DynamicQuantize>() != nullptr ||
         node.as<DynamicSteps>() != nullptr;
}

Values expandQuantizationStep(Builder& b, const Node& node, const Values& operands) {
  if (const auto* op = node.as<Quantize>()) {
    const auto& [type, scale, zero] = op->quantization;
    return {quantizeByArithmetic(b, operands[0], scalar(b, scale, Float32), scalar(b, zero, type),
                                 type, true)};
  }
  if (const auto* op = node.as<Dequantize>()) {
    const auto& [type, scale, zero] = op->quantization;
    return {dequantizeByArithmetic(b, operands[0], scalar(b, scale, op->element),
                                   scalar(b, zero, type))};
  }
  if (const auto* op = node.as<QuantizedConstant>()) {
    return {dequantizeByArithmetic(b, constant(b, op->values), constant(b, op->scales),
                                   constant(b, op->zeros))};
  }
  Values dynamic = quantizeDynamically(b, operands[0]);
  if (node.as<DynamicQuantize>() != nullptr) return dynamic;
  return {dequantizeByArithmetic(b, dynamic[0], scalar(b, 1, Float64), dynamic[2])};
}

}  // namespace rlx::compiler
