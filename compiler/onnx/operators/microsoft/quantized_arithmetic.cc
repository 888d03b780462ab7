// Each of these is a float operator between dequantized inputs and a quantized result. Products
// are taken in float64, where they are exact, until a pass hands them to the integer kernels.
#include "compiler/onnx/operators/microsoft/quantized_arithmetic.h"

#include "compiler/error.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/quantization.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/operators/microsoft/as_standard.h"

namespace rlx::compiler {
namespace {

using enum ElementType;

constexpr int kFloatOpset = 19;

Value integersOf(const OnnxNode& node, size_t index) {
  const Value x = node.input(index);
  if (!isByteInteger(x.element())) fail("input {} is {}, not of 8 bits", index, x.type().text());
  return x;
}

/// A scale or a zero point that serves a whole tensor. Null for null.
Value single(Builder& b, Value parameter) {
  return parameter ? reshape(b, parameter, {}) : Value();
}

/// One for the whole tensor, or a vector along the axis that `trailing` more axes follow. Any
/// other broadcasts as it is. Null for null.
Value along(Builder& b, Value parameter, int trailing) {
  if (!parameter || parameter.count() == 1) return single(b, parameter);
  if (parameter.rank() != 1) return parameter;
  Shape shape(trailing + 1, 1);
  shape.front() = parameter.dim(0);
  return reshape(b, parameter, shape);
}

Value scaleOf(const OnnxNode& node, Builder& b, size_t index) {
  return cast(b, node.input(index), Float32);
}

Value steps(Builder& b, Value x, Value zero) {
  if (zero) TypeRule::requireElement(zero, x.element());
  return broadcastTo(b, stepsFromZero(b, x, zero), x.shape());
}

/// The inputs from `first` on are the integers, their scale and their zero point.
Value dequantizeInput(const OnnxNode& node, Builder& b, size_t first) {
  const Value x = integersOf(node, first);
  const Value zero = single(b, node.optionalInput(first + 2));
  if (zero) TypeRule::requireElement(zero, x.element());
  return dequantize(b, x, single(b, scaleOf(node, b, first + 1)), zero);
}

/// The inputs from `first` on are the result's scale and its zero point.
Value quantizeResult(const OnnxNode& node, Builder& b, Value y, size_t first) {
  const Value zero = single(b, node.optionalInput(first + 1));
  const ElementType element = zero ? zero.element() : node.input(0).element();
  return quantize(b, y, single(b, scaleOf(node, b, first)), zero, element);
}

Value integerMatMul(Builder& b, const Values& factors, const Values& zeros) {
  const Value left = steps(b, factors[0], along(b, zeros[0], 1));
  const Value right = steps(b, factors[1], along(b, zeros[1], 0));
  return cast(b, matMul(b, left, right), Int32);
}

Value integerConv(const OnnxNode& node, Builder& b, const Values& factors, const Values& zeros) {
  const Value x = steps(b, factors[0], single(b, zeros[0]));
  const Value weights = steps(b, factors[1], along(b, zeros[1], factors[1].rank() - 1));
  return cast(b, importAs(node, b, "Conv", {x, weights}), Int32);
}

Value scaled(Builder& b, Value sums, Value scale) {
  return broadcastTo(b, multiply(b, cast(b, sums, Float32), scale), sums.shape());
}

/// Sums that count `scale`, as integers of the zero point's type that count `resultScale`.
Value requantize(Builder& b, Value sums, Value scale, Value resultScale, Value zero) {
  const Value y = scaled(b, sums, divide(b, scale, resultScale));
  return quantize(b, y, scalar(b, 1, Float32), zero, zero.element());
}

Value importMatMulInteger(const OnnxNode& node, Builder& b) {
  return integerMatMul(b, {integersOf(node, 0), integersOf(node, 1)},
                       {node.optionalInput(2), node.optionalInput(3)});
}

Value importConvInteger(const OnnxNode& node, Builder& b) {
  return integerConv(node, b, {integersOf(node, 0), integersOf(node, 1)},
                     {node.optionalInput(2), node.optionalInput(3)});
}

Value importQLinearMatMul(const OnnxNode& node, Builder& b) {
  const Value sums =
      integerMatMul(b, {integersOf(node, 0), integersOf(node, 3)}, {node.input(2), node.input(5)});
  const Value scale =
      multiply(b, along(b, scaleOf(node, b, 1), 1), along(b, scaleOf(node, b, 4), 0));
  return requantize(b, sums, scale, along(b, scaleOf(node, b, 6), 1), along(b, node.input(7), 1));
}

Value importQLinearConv(const OnnxNode& node, Builder& b) {
  const bool isChannelsLast = node.opset() == 1 && node.flag("channels_last");
  const Value x = isChannelsLast ? moveAxis(b, integersOf(node, 0), -1, 1) : integersOf(node, 0);
  Value sums = integerConv(node, b, {x, integersOf(node, 3)}, {node.input(2), node.input(5)});
  const int spatialAxes = sums.rank() - 2;
  if (node.hasInput(8)) {
    sums = broadcastTo(b, add(b, sums, along(b, node.input(8), spatialAxes)), sums.shape());
  }
  const Value scale =
      multiply(b, single(b, scaleOf(node, b, 1)), along(b, scaleOf(node, b, 4), spatialAxes));
  const Value y =
      requantize(b, sums, scale, single(b, scaleOf(node, b, 6)), single(b, node.input(7)));
  return isChannelsLast ? moveAxis(b, y, 1, -1) : y;
}

Value importMatMulInteger16(const OnnxNode& node, Builder& b) {
  Values factors = {node.input(0), node.input(1)};
  const bool isUnsigned = factors[0].element() == Uint16 && factors[1].element() == Uint16;
  for (Value& factor : factors) {
    if (factor.element() != Uint16) TypeRule::requireElement(factor, Int16);
    factor = cast(b, factor, Int64);
  }
  return cast(b, matMul(b, factors[0], factors[1]), isUnsigned ? Uint32 : Int32);
}

Value importQGemm(const OnnxNode& node, Builder& b) {
  const auto matrix = [&](size_t index, std::string_view transposes) {
    const Value x = integersOf(node, index);
    if (x.rank() != 2) fail("input {} is {}, not a matrix", index, x.type().text());
    return node.flag(transposes) ? transpose(b, x, {1, 0}) : x;
  };
  Value sums = integerMatMul(b, {matrix(0, "transA"), matrix(3, "transB")},
                             {single(b, node.input(2)), node.input(5)});
  if (node.hasInput(6)) sums = add(b, sums, broadcastTo(b, node.input(6), sums.shape()));
  const Value alpha = scalar(b, node.real("alpha", 1), Float32);
  const Value scale = multiply(b, multiply(b, alpha, single(b, scaleOf(node, b, 1))),
                               along(b, scaleOf(node, b, 4), 0));
  if (!node.hasInput(7) && !node.hasInput(8)) return scaled(b, sums, scale);
  return requantize(b, sums, scale, single(b, scaleOf(node, b, 7)), single(b, node.input(8)));
}

Value importMatMulIntegerToFloat(const OnnxNode& node, Builder& b) {
  const Value y = realProduct(b, {integersOf(node, 0), scaleOf(node, b, 2), node.optionalInput(4)},
                              {integersOf(node, 1), scaleOf(node, b, 3), node.optionalInput(5)},
                              node.optionalInput(6));
  return cast(b, y, node.input(2).element());
}

Value importDynamicQuantizeMatMul(const OnnxNode& node, Builder& b) {
  return realProduct(b, b.addNode(DynamicQuantize{}, {node.input(0)}),
                     {integersOf(node, 1), scaleOf(node, b, 2), node.optionalInput(3)},
                     node.optionalInput(4));
}

template <Function kFunction>
Value importBinary(const OnnxNode& node, Builder& b) {
  const Values operands = {dequantizeInput(node, b, 0), dequantizeInput(node, b, 3)};
  return quantizeResult(node, b, applyFunction(b, kFunction, operands), 6);
}

Value importUnary(const OnnxNode& node, Builder& b) {
  const std::string name = node.opType().substr(std::string_view("QLinear").size());
  const bool isChannelsLast = node.flag("channels_last");
  const auto opset = static_cast<int>(node.integer("opset", kFloatOpset));
  Value x = dequantizeInput(node, b, 0);
  if (isChannelsLast) x = moveAxis(b, x, -1, 1);
  Value y = importAs(node, b, name, {x}, opset);
  if (isChannelsLast) y = moveAxis(b, y, 1, -1);
  return quantizeResult(node, b, y, 3);
}

Value importQLinearConcat(const OnnxNode& node, Builder& b) {
  if (node.inputCount() < 5 || node.inputCount() % 3 != 2) {
    fail("each tensor must come with its scale and zero point");
  }
  Values parts;
  for (size_t first = 2; first < node.inputCount(); first += 3) {
    parts.push_back(quantize(b, dequantizeInput(node, b, first), single(b, scaleOf(node, b, 0)),
                             single(b, node.input(1)), node.input(1).element()));
  }
  return concat(b, parts, node.axis("axis", {}, parts.front().rank()));
}

Value importQLinearWhere(const OnnxNode& node, Builder& b) {
  const Value y = where(b, node.input(0), dequantizeInput(node, b, 1), dequantizeInput(node, b, 4));
  return quantize(b, y, single(b, scaleOf(node, b, 7)), single(b, node.input(8)),
                  node.input(8).element());
}

}  // namespace

Value realProduct(Builder& b, const Values& left, const Values& right, Value bias) {
  for (const Value x : {left[0], right[0]}) {
    if (!isByteInteger(x.element())) fail("a factor is {}, not of 8 bits", x.type().text());
  }
  const Value sums = integerMatMul(b, {left[0], right[0]}, {left[2], right[2]});
  const Value y = scaled(
      b, sums,
      multiply(b, along(b, cast(b, left[1], Float32), 1), along(b, cast(b, right[1], Float32), 0)));
  return bias ? add(b, y, broadcastTo(b, cast(b, bias, Float32), y.shape())) : y;
}

OperatorTable quantizedArithmeticOperators() {
  return {
      {kOnnxDomain, "ConvInteger", importConvInteger},
      {kOnnxDomain, "MatMulInteger", importMatMulInteger},
      {kOnnxDomain, "QLinearConv", importQLinearConv},
      {kOnnxDomain, "QLinearMatMul", importQLinearMatMul},
      {kMicrosoftDomain, "DynamicQuantizeMatMul", importDynamicQuantizeMatMul},
      {kMicrosoftDomain, "MatMulInteger16", importMatMulInteger16},
      {kMicrosoftDomain, "MatMulIntegerToFloat", importMatMulIntegerToFloat},
      {kMicrosoftDomain, "QGemm", importQGemm},
      {kMicrosoftDomain, "QLinearAdd", importBinary<Function::Add>},
      {kMicrosoftDomain, "QLinearAveragePool", importUnary},
      {kMicrosoftDomain, "QLinearConcat", importQLinearConcat},
      {kMicrosoftDomain, "QLinearConv", importQLinearConv},
      {kMicrosoftDomain, "QLinearGlobalAveragePool", importUnary},
      {kMicrosoftDomain, "QLinearLeakyRelu", importUnary},
      {kMicrosoftDomain, "QLinearMul", importBinary<Function::Multiply>},
      {kMicrosoftDomain, "QLinearSigmoid", importUnary},
      {kMicrosoftDomain, "QLinearSoftmax", importUnary},
      {kMicrosoftDomain, "QLinearWhere", importQLinearWhere},
  };
}

}  // namespace rlx::compiler
