// The fused activations and products of com.microsoft, its small operators, and its table.
#include "compiler/onnx/operators/microsoft/microsoft.h"

#include "compiler/compose/term.h"
#include "compiler/error.h"
#include "compiler/ir/ops/algebra.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/graph/dim_lists.h"
#include "compiler/onnx/operators/microsoft/as_standard.h"
#include "compiler/onnx/operators/microsoft/attention/attention.h"

namespace rlx::compiler {
namespace {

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

Value importFusedConv(const OnnxNode& node, Builder& b) {
  const Value y = importAs(node, b, "Conv", {node.input(0), node.input(1), node.optionalInput(2)});
  const std::string activation = node.word("activation", "");
  std::vector<std::string_view> names = {"alpha", "beta"};
  if (activation == "Clip") names = {"min", "max"};
  const std::vector<double> numbers = node.reals("activation_params");
  if (numbers.size() > names.size())
    fail("it has {} activation_params, not at most 2", numbers.size());
  std::vector<std::pair<std::string_view, double>> parameters;
  parameters.reserve(numbers.size());
  for (size_t index = 0; index < numbers.size(); ++index)
    parameters.emplace_back(names[index], numbers[index]);
  return applyActivation(node, b, plusOptional(b, y, node.optionalInput(3)), parameters);
}

Value importFusedGemm(const OnnxNode& node, Builder& b) {
  std::vector<std::pair<std::string_view, double>> parameters;
  for (const std::string_view name : {"alpha", "beta", "gamma"}) {
    const std::string attribute = text("activation_{}", name);
    if (node.has(attribute)) parameters.emplace_back(name, node.real(attribute));
  }
  const Value y = importAs(node, b, "Gemm", {node.input(0), node.input(1), node.optionalInput(2)});
  return applyActivation(node, b, y, parameters);
}

Value importGemmFastGelu(const OnnxNode& node, Builder& b) {
  const Value y = plusOptional(b, matMul(b, node.input(0), node.input(1)), node.optionalInput(2));
  return applyFunction(b, Function::GeluTanh, {y});
}

Value importBiasAdd(const OnnxNode& node, Builder& b) {
  return add(b, add(b, node.input(0), node.input(1)), node.input(2));
}

/// Its weights are channels-last too.
Value importNhwcConv(const OnnxNode& node, Builder& b) {
  const Values inputs = {moveAxis(b, node.input(0), -1, 1), moveAxis(b, node.input(1), -1, 1),
                         node.optionalInput(2)};
  return moveAxis(b, importAs(node, b, "Conv", inputs), 1, -1);
}

Value importNhwcMaxPool(const OnnxNode& node, Builder& b) {
  return moveAxis(b, importAs(node, b, "MaxPool", {moveAxis(b, node.input(0), -1, 1)}), 1, -1);
}

/// For those that ONNX took up as they were.
Value importNamesake(const OnnxNode& node, Builder& b) {
  return importAs(node, b, node.opType(), {node.input(0), node.optionalInput(1)});
}

Value importRange(const OnnxNode& node, Builder& b) {
  const Value delta = node.hasInput(2) ? node.input(2) : scalarLike(b, 1, node.input(0));
  return importAs(node, b, "Range", {node.input(0), node.input(1), delta});
}

Value importExpandDims(const OnnxNode& node, Builder& b) {
  return importAs(node, b, "Unsqueeze", {node.input(0), unsqueeze(b, scalarInput(node, b, 1), 0)});
}

Value importInverse(const OnnxNode& node, Builder& b) {
  const Value x = asReal(b, node.input(0));
  b.require(isEqual(x.dim(-2), x.dim(-1)), "a matrix of {} by {} has no inverse",
            {x.dim(-2), x.dim(-1)});
  const Values lu = factorize(b, x, {Factorization::Lu});
  const Term permutation = equals({b, unsqueeze(b, lu[1], -1)}, iota(b, x.dim(-1))).as(x.element());
  const Value half = triangularSolve(b, lu[0], permutation, {.lower = true, .unitDiagonal = true});
  return cast(b, triangularSolve(b, lu[0], half, {.lower = false}), node.input(0).element());
}

/// By one product, as in ONNX Runtime: the differences of all pairs would not fit in memory.
Value importCDist(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const Value y = node.input(1);
  if (x.rank() != 2 || y.rank() != 2)
    fail("{} and {} must be matrices", x.type().text(), y.type().text());
  const Term products(b, matMul(b, x, transpose(b, y, {1, 0})));
  const auto squares = [&](Value rows) { return reduce(b, rows, Reduction::SumOfSquares, {1}); };
  const Term distances = atLeast(products * -2 + squares(x) + transpose(b, squares(y), {1, 0}), 0);
  const bool takesRoot = node.choice<bool>("metric", {{"sqeuclidean", false}, {"euclidean", true}});
  return takesRoot ? distances.apply(Function::Sqrt) : distances;
}

Value importUnfoldTensor(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const int axis = node.axis("dim", -1);
  const int64_t size = node.integer("size");
  const int64_t step = node.integer("step", 1);
  if (size < 1 || step < 1) fail("size and step must be positive");
  b.require(isAtMost(size, x.dim(axis)), "a size of {} is over the extent {}", {size, x.dim(axis)});
  const Dim count = asExtent(b, floorDivide(x.dim(axis) - size, step) + 1);
  const Term window = positions(b, count, ElementType::Int64).reshaped({count, 1});
  return moveAxis(b, gather(b, x, window * window.likeDim(step) + iota(b, size), axis), axis + 1,
                  -1);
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

Value plusOptional(Builder& b, Value x, Value addend) {
  return addend ? add(b, x, addend) : x;
}

OperatorTable microsoftOperators() {
  OperatorTable table = {
      {kMicrosoftDomain, "BiasAdd", importBiasAdd},
      {kMicrosoftDomain, "BiasGelu", importBiased<Function::Gelu>},
      {kMicrosoftDomain, "BiasSplitGelu", importBiasSplitGelu},
      {kMicrosoftDomain, "CDist", importCDist},
      {kMicrosoftDomain, "ExpandDims", importExpandDims},
      {kMicrosoftDomain, "FastGelu", importBiased<Function::GeluTanh>},
      {kMicrosoftDomain, "FusedConv", importFusedConv},
      {kMicrosoftDomain, "FusedGemm", importFusedGemm},
      {kMicrosoftDomain, "FusedMatMul", importFusedMatMul},
      {kMicrosoftDomain, "GatherND", importNamesake},
      {kMicrosoftDomain, "Gelu", importBiased<Function::Gelu>},
      {kMicrosoftDomain, "GemmFastGelu", importGemmFastGelu},
      {kMicrosoftDomain, "GridSample", importNamesake},
      {kMicrosoftDomain, "Inverse", importInverse},
      {kMicrosoftDomain, "NhwcConv", importNhwcConv},
      {kMicrosoftDomain, "NhwcMaxPool", importNhwcMaxPool},
      {kMicrosoftDomain, "QuickGelu", importQuickGelu},
      {kMicrosoftDomain, "Range", importRange},
      {kMicrosoftDomain, "TransposeMatMul", importFusedMatMul},
      {kMicrosoftDomain, "Trilu", importNamesake},
      {kMicrosoftDomain, "UnfoldTensor", importUnfoldTensor},
  };
  for (const auto part :
       {codedWeightOperators, expertOperators, gatedOperators, groupedAttentionOperators,
        multiHeadOperators, rotaryOperators, microsoftNormOperators, withdrawnOperators}) {
    const OperatorTable more = part();
    table.insert(table.end(), more.begin(), more.end());
  }
  return table;
}

}  // namespace rlx::compiler
