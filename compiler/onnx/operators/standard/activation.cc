// Activations that take more than one function of the IR.
#include "compiler/compose/term.h"
#include "compiler/compose/widened_float.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/graph/dim_lists.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

using Formula = Value (*)(const OnnxNode& node, Builder& b, Value x);

template <Formula F>
Value importFormula(const OnnxNode& node, Builder& b) {
  return cast(b, F(node, b, widenedFloat(b, node.input(0))), node.input(0).element());
}

Value scaled(Builder& b, Value x, double factor) {
  return multiply(b, x, scalarLike(b, factor, x));
}

Value belowZero(Builder& b, Value x, Value negativeSide) {
  return where(b, less(b, x, scalarLike(b, 0, x)), negativeSide, x);
}

Value expm1(Builder& b, Value x) {
  return applyFunction(b, Function::Expm1, {x});
}

Value clampedLine(Builder& b, Value x, double slope, double intercept) {
  const Value line = add(b, scaled(b, x, slope), scalarLike(b, intercept, x));
  return minimum(b, maximum(b, line, scalarLike(b, 0, x)), scalarLike(b, 1, x));
}

Value leakyRelu(const OnnxNode& node, Builder& b, Value x) {
  return belowZero(b, x, scaled(b, x, node.real("alpha", 0.01)));
}

Value thresholdedRelu(const OnnxNode& node, Builder& b, Value x) {
  return where(b, less(b, scalarLike(b, node.real("alpha", 1), x), x), x, scalarLike(b, 0, x));
}

Value elu(const OnnxNode& node, Builder& b, Value x) {
  return belowZero(b, x, scaled(b, expm1(b, x), node.real("alpha", 1)));
}

Value selu(const OnnxNode& node, Builder& b, Value x) {
  constexpr double kAlpha = 1.67326319217681884765625;
  constexpr double kGamma = 1.05070102214813232421875;
  const Value negativeSide = scaled(b, expm1(b, x), node.real("alpha", kAlpha));
  return scaled(b, belowZero(b, x, negativeSide), node.real("gamma", kGamma));
}

Value celu(const OnnxNode& node, Builder& b, Value x) {
  const Value alpha = scalarLike(b, node.real("alpha", 1), x);
  return belowZero(b, x, multiply(b, expm1(b, divide(b, x, alpha)), alpha));
}

Value hardSigmoid(const OnnxNode& node, Builder& b, Value x) {
  return clampedLine(b, x, node.real("alpha", 0.2), node.real("beta", 0.5));
}

Value hardSwish(const OnnxNode& /*node*/, Builder& b, Value x) {
  return multiply(b, x, clampedLine(b, x, 1.0 / 6, 0.5));
}

Value softsign(const OnnxNode& /*node*/, Builder& b, Value x) {
  return divide(b, x, add(b, applyFunction(b, Function::Abs, {x}), scalarLike(b, 1, x)));
}

Value mish(const OnnxNode& /*node*/, Builder& b, Value x) {
  const Value softplus = applyFunction(b, Function::Softplus, {x});
  return multiply(b, x, applyFunction(b, Function::Tanh, {softplus}));
}

Value swish(const OnnxNode& node, Builder& b, Value x) {
  const double alpha = node.real("alpha", 1);
  if (alpha == 1) return applyFunction(b, Function::Silu, {x});
  return multiply(b, x, applyFunction(b, Function::Sigmoid, {scaled(b, x, alpha)}));
}

Value shrink(const OnnxNode& node, Builder& b, Value given) {
  // The threshold and the bias are floats even where the input isn't.
  const Value x = isFloat(given.element()) ? given : cast(b, given, ElementType::Float64);
  const double threshold = node.real("lambd", 0.5);
  const Value bias = scalarLike(b, node.real("bias", 0), x);
  const Value isAbove = less(b, scalarLike(b, threshold, x), x);
  const Value rest = where(b, isAbove, subtract(b, x, bias), scalarLike(b, 0, x));
  return where(b, less(b, x, scalarLike(b, -threshold, x)), add(b, x, bias), rest);
}

Value importRelu(const OnnxNode& node, Builder& b) {
  return maximum(b, node.input(0), scalarLike(b, 0, node.input(0)));
}

Value importPRelu(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  return belowZero(b, x, multiply(b, x, node.input(1)));
}

Value gelu(const OnnxNode& node, Builder& b, Value x) {
  const auto function = node.choice<Function>(
      "approximate", {{"none", Function::Gelu}, {"tanh", Function::GeluTanh}});
  return applyFunction(b, function, {x});
}

Value importGelu(const OnnxNode& node, Builder& b) {
  return gelu(node, b, node.input(0));
}

template <Formula F>
Value gated(const OnnxNode& node, Builder& b, Value gate) {
  const Value linear = withShape(b, node.input(1), "B", gate.shape());
  return multiply(b, F(node, b, gate), widenedFloat(b, linear));
}

Value importClip(const OnnxNode& node, Builder& b) {
  Value x = node.input(0);
  const auto bound = [&](std::string_view name, size_t index) {
    if (node.opset() < 11) return node.has(name) ? scalarLike(b, node.real(name), x) : Value();
    return node.hasInput(index) ? scalarInput(node, b, index) : Value();
  };
  if (const Value lowest = bound("min", 1)) x = maximum(b, x, lowest);
  if (const Value highest = bound("max", 2)) x = minimum(b, x, highest);
  return x;
}

}  // namespace

OperatorTable activationOperators() {
  return {
      {kOnnxDomain, "Celu", importFormula<celu>},
      {kOnnxDomain, "Clip", importClip},
      {kOnnxDomain, "Elu", importFormula<elu>},
      {kOnnxDomain, "GeGLU", importFormula<gated<gelu>>},
      {kOnnxDomain, "Gelu", importGelu},
      {kOnnxDomain, "HardSigmoid", importFormula<hardSigmoid>},
      {kOnnxDomain, "HardSwish", importFormula<hardSwish>},
      {kOnnxDomain, "LeakyRelu", importFormula<leakyRelu>},
      {kOnnxDomain, "Mish", importFormula<mish>},
      {kOnnxDomain, "PRelu", importPRelu},
      {kOnnxDomain, "Relu", importRelu},
      {kOnnxDomain, "Selu", importFormula<selu>},
      {kOnnxDomain, "Shrink", importFormula<shrink>},
      {kOnnxDomain, "Softsign", importFormula<softsign>},
      {kOnnxDomain, "SwiGLU", importFormula<gated<swish>>},
      {kOnnxDomain, "Swish", importFormula<swish>},
      {kOnnxDomain, "ThresholdedRelu", importFormula<thresholdedRelu>},
  };
}

}  // namespace rlx::compiler
