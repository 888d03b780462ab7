// The fused norms, activations and products of com.microsoft, and the table of that domain.
#include "compiler/onnx/operators/microsoft/microsoft.h"

#include "compiler/error.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

Value plusOptional(Builder& b, Value x, Value addend) {
  return addend ? add(b, x, addend) : x;
}

/// What the operator of the default domain makes of this node.
Value importAs(std::string_view name, const OnnxNode& node, Builder& b) {
  using OneResult = Value (*)(const OnnxNode&, Builder&);
  return std::get<OneResult>(findOperator(kOnnxDomain, name)->importer)(node, b);
}

template <bool kSubtractsMean>
Values importSkipNormalization(const OnnxNode& node, Builder& b) {
  if (node.usesOutput(1) || node.usesOutput(2)) {
    fail("the outputs mean and inv_std_var are not supported");
  }
  // The sum may not fit a narrow type that the result does.
  const auto wide = [&](size_t index) {
    return node.hasInput(index) ? widened(b, node.input(index)) : Value();
  };
  const Value biased = plusOptional(b, widened(b, node.input(0)), wide(kSubtractsMean ? 4 : 3));
  const Value sum = add(b, biased, widened(b, node.input(1)));
  const Value scale = widened(b, node.input(2));
  const Norm norm{kSubtractsMean, node.real("epsilon", 1e-12)};
  const Value y = normalize(b, sum, norm, -1, scale, kSubtractsMean ? wide(3) : Value());
  const ElementType element = node.input(0).element();
  return {cast(b, y, element), {}, {}, cast(b, sum, element)};
}

Value importSimplifiedNormalization(const OnnxNode& node, Builder& b) {
  if (node.usesOutput(1)) fail("the output inv_std_var is not supported");
  return importAs("RMSNormalization", node, b);
}

Values importEmbedLayerNormalization(const OnnxNode& node, Builder& b) {
  const Value ids = node.input(0);
  if (ids.rank() != 2) fail("input_ids must have rank 2, not {}", ids.type().text());
  const Value positions = node.hasInput(8) ? node.input(8) : iota(b, ids.dim(1));
  const Value words = gather(b, node.input(2), ids, 0);
  Value sum = add(b, words, gather(b, node.input(3), positions, 0));
  if (node.hasInput(1)) sum = add(b, sum, gather(b, node.input(4), node.input(1), 0));

  Value lengths = broadcastTo(b, scalar(b, 0, ElementType::Int32), {ids.dim(0)});
  if (const Value mask = node.optionalInput(7)) {
    const Value ones = cast(b, equal(b, mask, scalarLike(b, 1, mask)), ElementType::Int32);
    lengths = dropAxes(b, reduce(b, ones, Reduction::Sum, {1}), {1});
  }
  const Norm norm{.epsilon = node.real("epsilon", 1e-12)};
  return {normalize(b, sum, norm, -1, node.input(5), node.input(6)), lengths, sum};
}

/// Of the input plus an optional bias.
template <Function kFunction>
Value importBiased(const OnnxNode& node, Builder& b) {
  return applyFunction(b, kFunction, {plusOptional(b, node.input(0), node.optionalInput(1))});
}

Value importBiasSplitGelu(const OnnxNode& node, Builder& b) {
  const Value x = add(b, node.input(0), node.input(1));
  b.require(isEqual(modulo(x.dim(-1), 2), 0), "a width of {} can't be halved", {x.dim(-1)});
  const Dim half = floorDivide(x.dim(-1), 2);
  const Value gate = applyFunction(b, Function::Gelu, {sliceAxis(b, x, -1, half, half)});
  return multiply(b, sliceAxis(b, x, -1, 0, half), gate);
}

Value importQuickGelu(const OnnxNode& node, Builder& b) {
  const Value x = widened(b, node.input(0));
  const Value scaled = multiply(b, x, scalarLike(b, node.real("alpha", 1.702), x));
  return cast(b, multiply(b, x, applyFunction(b, Function::Sigmoid, {scaled})),
              node.input(0).element());
}

Value importFusedMatMul(const OnnxNode& node, Builder& b) {
  const auto factor = [&](size_t index, std::string_view turnsBatch, std::string_view turns) {
    Value x = node.input(index);
    if (node.flag(turnsBatch)) x = moveAxis(b, x, 0, -2);
    return node.flag(turns) && x.rank() > 1 ? moveAxis(b, x, -1, -2) : x;
  };
  const Value left = widened(b, factor(0, "transBatchA", "transA"));
  const Value y = matMul(b, left, widened(b, factor(1, "transBatchB", "transB")));
  return cast(b, multiply(b, y, scalarLike(b, node.real("alpha", 1), y)), node.input(0).element());
}

Value activated(const OnnxNode& node, Builder& b, Value x, const std::vector<double>& parameters) {
  const std::string name = node.word("activation", "");
  const auto number = [&](double value) { return scalarLike(b, value, x); };
  const auto parameter = [&](size_t index) {
    if (index >= parameters.size()) fail("the activation {} needs more parameters", name);
    return number(parameters[index]);
  };
  const auto between = [&](Value y, Value lowest, Value highest) {
    return minimum(b, maximum(b, y, lowest), highest);
  };
  if (name.empty()) return x;
  if (name == "Relu") return maximum(b, x, number(0));
  if (name == "Tanh") return applyFunction(b, Function::Tanh, {x});
  if (name == "Sigmoid") return applyFunction(b, Function::Sigmoid, {x});
  if (name == "Clip") return between(x, parameter(0), parameter(1));
  if (name == "LeakyRelu") return where(b, less(b, x, number(0)), multiply(b, x, parameter(0)), x);
  if (name == "HardSigmoid") {
    return between(add(b, multiply(b, x, parameter(0)), parameter(1)), number(0), number(1));
  }
  fail("the activation {} is not supported", name);
}

Value importFusedConv(const OnnxNode& node, Builder& b) {
  const Value sum = plusOptional(b, importAs("Conv", node, b), node.optionalInput(3));
  return activated(node, b, sum, node.reals("activation_params"));
}

Value importFusedGemm(const OnnxNode& node, Builder& b) {
  std::vector<double> parameters;
  for (const std::string_view name : {"activation_alpha", "activation_beta"}) {
    if (!node.has(name)) break;
    parameters.push_back(node.real(name));
  }
  return activated(node, b, importAs("Gemm", node, b), parameters);
}

}  // namespace

void refuseInputsFrom(const OnnxNode& node, size_t first, std::string_view what) {
  for (size_t index = first; index < node.inputCount(); ++index) {
    if (node.hasInput(index)) fail("input {} ({}) is not supported", index, what);
  }
}

void refuseOption(const OnnxNode& node, std::string_view name, int64_t usual) {
  const int64_t value = node.integer(name, usual);
  if (value != usual) fail("{} = {} is not supported", name, value);
}

OperatorTable microsoftOperators() {
  return {
      {kMicrosoftDomain, "Attention", importMicrosoftAttention},
      {kMicrosoftDomain, "BiasGelu", importBiased<Function::Gelu>},
      {kMicrosoftDomain, "BiasSplitGelu", importBiasSplitGelu},
      {kMicrosoftDomain, "EmbedLayerNormalization", importEmbedLayerNormalization},
      {kMicrosoftDomain, "FastGelu", importBiased<Function::GeluTanh>},
      {kMicrosoftDomain, "FusedConv", importFusedConv},
      {kMicrosoftDomain, "FusedGemm", importFusedGemm},
      {kMicrosoftDomain, "FusedMatMul", importFusedMatMul},
      {kMicrosoftDomain, "Gelu", importBiased<Function::Gelu>},
      {kMicrosoftDomain, "GroupQueryAttention", importGroupQueryAttention},
      {kMicrosoftDomain, "MatMulNBits", importMatMulNBits},
      {kMicrosoftDomain, "MultiHeadAttention", importMultiHeadAttention},
      {kMicrosoftDomain, "QuickGelu", importQuickGelu},
      {kMicrosoftDomain, "RotaryEmbedding", importMicrosoftRotaryEmbedding},
      {kMicrosoftDomain, "SkipLayerNormalization", importSkipNormalization<true>},
      {kMicrosoftDomain, "SkipSimplifiedLayerNormalization", importSkipNormalization<false>},
      // ONNX Runtime defines this one in the default domain.
      {kOnnxDomain, "SimplifiedLayerNormalization", importSimplifiedNormalization},
  };
}

}  // namespace rlx::compiler
