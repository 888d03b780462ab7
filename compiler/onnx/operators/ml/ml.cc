// The operators of ai.onnx.ml that prepare features and present scores.
#include "compiler/onnx/operators/ml/ml.h"

#include <algorithm>
#include <array>
#include <limits>
#include <numbers>

#include "compiler/error.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/ordering.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/tabular/strings.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

/// By Winitzki's approximation of the inverse of erf, as in ONNX's reference and ONNX Runtime.
Term probit(Term probability) {
  constexpr double kShape = 0.147;
  const Term x = probability * 2 - 1;
  const Term logarithm = (-x * x).apply(Function::Log1p);
  const Term middle = logarithm / 2 + 2 / (std::numbers::pi * kShape);
  const Term square = (middle * middle - logarithm / kShape).apply(Function::Sqrt) - middle;
  return (square * 2).apply(Function::Sqrt) * x.apply(Function::Sign);
}

Value importScaler(const OnnxNode& node, Builder& b) {
  const Term x = asReal(b, node.input(0));
  const auto list = [&](std::string_view name, double fallback) {
    return broadcastTo(b, realVector(b, node.reals(name, {fallback}), x.element()),
                       x.value().shape());
  };
  return ((x - list("offset", 0)) * list("scale", 1)).as(ElementType::Float32);
}

Value importNormalizer(const OnnxNode& node, Builder& b) {
  const Term x = asReal(b, node.input(0));
  const auto reduction = node.choice<Reduction>("norm", {{"MAX", Reduction::Max},
                                                         {"L1", Reduction::SumOfAbsolutes},
                                                         {"L2", Reduction::SumOfSquares}});
  Term norm(b, reduce(b, x, reduction, {-1}));
  if (reduction == Reduction::SumOfSquares) norm = norm.apply(Function::Sqrt);
  return (x / choose(equals(norm, 0), norm.like(1), norm)).as(ElementType::Float32);
}

Value importBinarizer(const OnnxNode& node, Builder& b) {
  return (asReal(b, node.input(0)) > node.real("threshold", 0)).as(node.input(0).element());
}

Value importImputer(const OnnxNode& node, Builder& b) {
  const Term x(b, node.input(0));
  const auto imputed = [&](Term isMissing, Term values) {
    return where(b, isMissing, broadcastTo(b, values.as(x.element()), x.value().shape()), x);
  };
  if (!isFloat(x.element())) {
    return imputed(
        equals(x.as(ElementType::Int64), dimScalar(b, node.integer("replaced_value_int64", 0))),
        integerVector(b, node.integers("imputed_value_int64s")));
  }
  const Term replaced = x.like(node.real("replaced_value_float", 0));
  return imputed(isSame(x, replaced), realVector(b, node.reals("imputed_value_floats")));
}

Value importArrayFeatureExtractor(const OnnxNode& node, Builder& b) {
  const Value x = withRank(b, node.input(0), std::max(2, node.input(0).rank()));
  return gather(b, x, reshape(b, node.input(1), {node.input(1).count()}), -1);
}

Value importFeatureVectorizer(const OnnxNode& node, Builder& b) {
  const Extents widths = node.integers("inputdimensions");
  if (widths.size() != node.inputCount() ||
      std::ranges::any_of(widths, [](int64_t width) { return width < 0; })) {
    fail("its inputdimensions don't give a width for each of {} inputs", node.inputCount());
  }
  Values parts;
  for (const Value input : node.inputs()) {
    const Value rows = flatten(b, cast(b, input, ElementType::Float32), input.rank() > 1 ? 1 : 0);
    parts.push_back(withExtent(b, rows, 1, widths[parts.size()]));
  }
  return concat(b, parts, 1);
}

Value importZipMap(const OnnxNode& node, Builder& /*b*/) {
  node.notice("its output is a tensor with a column for each class, not a list of maps");
  return node.input(0);
}

}  // namespace

Value rowsOf(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  if (x.rank() == 0) fail("the input is a scalar, but must hold rows of features");
  return flatten(b, x, x.rank() > 1 ? 1 : 0);
}

Term featuresOf(const OnnxNode& node, Builder& b) {
  return Term(b, rowsOf(node, b)).as(ElementType::Float64);
}

Tensor keysOf(const OnnxNode& node, std::string_view integers, std::string_view strings) {
  const Extents numbers = node.integers(integers);
  if (numbers.empty() && node.has(strings)) return stringVector(node.words(strings));
  if (!node.has(integers)) fail("it has neither \"{}\" nor \"{}\"", integers, strings);
  return Tensor::fromIntegers(ElementType::Int64, {std::ssize(numbers)}, numbers);
}

std::vector<double> numbersOf(const OnnxNode& node, std::string_view name) {
  const std::string tensorName = text("{}_as_tensor", name);
  return node.has(tensorName) ? node.tensor(tensorName).doubles() : node.reals(name);
}

Term realVector(Builder& b, std::span<const double> values, ElementType element) {
  return {b, constant(b, Tensor::fromDoubles(element, {std::ssize(values)}, values))};
}

PostTransform postTransformOf(const OnnxNode& node) {
  return static_cast<PostTransform>(node.choiceIndex(
      "post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"}));
}

Term transformed(Term scores, PostTransform transform) {
  Builder& b = scores.builder();
  switch (transform) {
    case PostTransform::None: return scores;
    case PostTransform::Softmax: return {b, softmax(b, scores, 1)};
    case PostTransform::Logistic: return scores.apply(Function::Sigmoid);
    case PostTransform::Probit: return probit(scores);
    case PostTransform::SoftmaxZero: break;
  }
  const Term counts = scores.apply(Function::Abs) > 1e-7;
  const Value others = choose(counts, scores, -std::numeric_limits<double>::infinity());
  return choose(counts, {b, softmax(b, others, 1)}, 0);
}

int64_t classCount(const OnnxNode& node, std::string_view name) {
  const int64_t count =
      std::max(std::ssize(node.integers(name)), std::ssize(node.words("classlabels_strings")));
  if (count == 0) fail("it has no class labels");
  return count;
}

Values classify(const OnnxNode& node, std::string_view name, Term ranks, Term scores) {
  Builder& b = scores.builder();
  const Value presented = transformed(scores, postTransformOf(node)).as(ElementType::Float32);
  if (!node.usesOutput(0)) return {Value(), presented};
  const Value winners = squeeze(b, argMax(b, ranks, 1), 1);
  return {gather(b, constant(b, keysOf(node, name, "classlabels_strings")), winners, 0), presented};
}

Term bothSides(Term margin) {
  return margin * realVector(margin.builder(), std::array{-1.0, 1.0});
}

OperatorTable mlOperators() {
  return {
      {kMlDomain, "ArrayFeatureExtractor", importArrayFeatureExtractor},
      {kMlDomain, "Binarizer", importBinarizer},
      {kMlDomain, "FeatureVectorizer", importFeatureVectorizer},
      {kMlDomain, "Imputer", importImputer},
      {kMlDomain, "Normalizer", importNormalizer},
      {kMlDomain, "Scaler", importScaler},
      {kMlDomain, "ZipMap", importZipMap},
  };
}

}  // namespace rlx::compiler
