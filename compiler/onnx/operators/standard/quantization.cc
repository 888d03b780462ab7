// Conversions between real numbers and the integers, or narrow floats, that stand for them.
#include "compiler/ir/ops/quantization.h"

#include "compiler/error.h"
#include "compiler/ir/float16.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/operators/microsoft/quantized_arithmetic.h"
#include "compiler/onnx/operators/standard/packed/packed.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

/// Input `index`, a scale or a zero point, shaped to broadcast to input 0. Null where it is absent.
Value parameterOf(const OnnxNode& node, Builder& b, size_t index) {
  const Value x = node.input(0);
  const Value parameter = node.optionalInput(index);
  const int64_t blockSize = node.integer("block_size", 0);
  const int64_t declaredAxis = node.integer("axis", 1);
  if (blockSize < 0) fail("attribute \"block_size\" must not be negative");
  if (!parameter) return {};
  if (parameter.count() == 1) return reshape(b, parameter, {});

  const int axis = normalizeAxis(declaredAxis, x.rank());
  if (parameter.rank() != (blockSize == 0 ? 1 : x.rank())) {
    fail("input {} is {}, which doesn't suit {} with a block_size of {}", index,
         parameter.type().text(), x.type().text(), blockSize);
  }
  if (blockSize == 0) {
    const Dim length = parameter.dim(0);
    b.require(either(isEqual(length, 1), isEqual(length, x.dim(axis))),
              "{} scales or zero points don't suit an axis of {}", {length, x.dim(axis)});
    Shape shape(x.rank(), 1);
    shape[axis] = length;
    return reshape(b, parameter, shape);
  }
  for (int other = 0; other < x.rank(); ++other) {
    const Dim wanted = other == axis ? ceilDivide(x.dim(axis), blockSize) : x.dim(other);
    b.require(isEqual(parameter.dim(other), wanted),
              "blocked scales or zero points have an extent of {}, not {}",
              {parameter.dim(other), wanted});
  }
  return repeatAlong(b, parameter, axis, minOf(blockSize, x.dim(axis)), x.dim(axis));
}

/// An attribute in which 0 also means that it is absent.
ElementType typeOr(const OnnxNode& node, std::string_view name, ElementType fallback) {
  return node.integer(name, 0) == 0 ? fallback : node.elementType(name);
}

/// The scale's type, where arithmetic can be carried out in it.
ElementType precisionOf(Value scale) {
  const bool suits = isFloat(scale.element()) && elementSize(scale.element()) > 1;
  return suits ? scale.element() : ElementType::Float32;
}

Value importQuantizeLinear(const OnnxNode& node, Builder& b) {
  const ElementType precision = typeOr(node, "precision", precisionOf(node.input(1)));
  if (!isFloat(precision)) fail("attribute \"precision\" is {}, not a float", nameOf(precision));
  const Value scale = roundedCast(b, parameterOf(node, b, 1), precision);
  const Value zero = parameterOf(node, b, 2);
  const ElementType element =
      typeOr(node, "output_dtype", zero ? zero.element() : ElementType::Uint8);
  if (zero) TypeRule::requireElement(zero, element);
  return quantize(b, roundedCast(b, node.input(0), precision), scale, zero, element,
                  node.flag("saturate", true));
}

Value importDequantizeLinear(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const ElementType element = typeOr(node, "output_dtype", precisionOf(node.input(1)));
  if (!isFloat(element)) fail("attribute \"output_dtype\" is {}, not a float", nameOf(element));
  const Value scale = cast(b, parameterOf(node, b, 1), computeTypeOf(element));
  const Value zero = parameterOf(node, b, 2);
  if (zero) TypeRule::requireElement(zero, x.element());
  return roundedCast(b, dequantize(b, x, scale, zero), element);
}

Values importDynamicQuantizeLinear(const OnnxNode& node, Builder& b) {
  return b.addNode(DynamicQuantize{}, {node.input(0)});
}

}  // namespace

OperatorTable quantizationOperators() {
  OperatorTable table = quantizedArithmeticOperators();
  table.push_back({kOnnxDomain, "DynamicQuantizeLinear", importDynamicQuantizeLinear});
  for (const std::string_view domain : {kOnnxDomain, kMicrosoftDomain}) {
    table.push_back({domain, "DequantizeLinear", importDequantizeLinear});
    table.push_back({domain, "QuantizeLinear", importQuantizeLinear});
  }
  return table;
}

}  // namespace rlx::compiler
