// Operators that normalize by statistics of their own input.
#include "compiler/error.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

Norm normOf(const OnnxNode& node, bool subtractsMean) {
  return {.subtractsMean = subtractsMean, .epsilon = node.real("epsilon", 1e-5F)};
}

/// Of the compute type.
struct Moments {
  Value mean;
  Value deviations;
  Value variance;
};

Moments momentsOf(Builder& b, Value x, const std::vector<int>& axes) {
  const Value mean = reduceWidened(b, x, Reduction::Mean, axes);
  const Value deviations = subtract(b, cast(b, x, mean.element()), mean);
  return {mean, deviations, reduce(b, multiply(b, deviations, deviations), Reduction::Mean, axes)};
}

Values importLayerNormalization(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const int axis = node.axis("axis", -1);
  const Norm norm = normOf(node, true);
  const Value y = normalize(b, x, norm, axis, node.input(1), node.optionalInput(2));
  if (!node.usesOutput(1) && !node.usesOutput(2)) return {y};

  const Moments moments = momentsOf(b, x, axisRange(axis, x.rank()));
  const Value spread = applyFunction(
      b, Function::Sqrt, {add(b, moments.variance, scalarLike(b, norm.epsilon, moments.mean))});
  const ElementType stash = node.elementType("stash_type", ElementType::Float32);
  return {y, cast(b, moments.mean, stash),
          cast(b, divide(b, scalarLike(b, 1, spread), spread), stash)};
}

Value importRmsNormalization(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const Value scale = node.input(1);
  const int axis = node.axis("axis", -1);
  const Norm norm = normOf(node, false);
  if (scale.element() == x.element()) return normalize(b, x, norm, axis, scale);
  return multiply(b, cast(b, normalize(b, x, norm, axis), scale.element()), scale);
}

/// Applies the node's scale and bias, which have one element for each position of axis 1.
Value scaleChannels(const OnnxNode& node, Builder& b, Value x) {
  Shape shape(x.rank(), 1);
  shape[1] = x.dim(1);
  return add(b, multiply(b, x, reshape(b, node.input(1), shape)), reshape(b, node.input(2), shape));
}

Value normalizeGroups(const OnnxNode& node, Builder& b, Dim groups, Dim channelsEach) {
  const Value x = node.input(0);
  const Dim length = channelsEach * product(std::span(x.shape()).subspan(2));
  return normalize(b, reshape(b, x, {x.dim(0), groups, length}), normOf(node, true), 2);
}

Value importInstanceNormalization(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  return scaleChannels(node, b, reshape(b, normalizeGroups(node, b, x.dim(1), 1), x.shape()));
}

Value importGroupNormalization(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const int64_t groups = node.integer("num_groups");
  if (groups < 1) fail("num_groups must be positive, not {}", groups);
  b.require(isEqual(modulo(x.dim(1), groups), 0), "{} channels can't be split into {} groups",
            {x.dim(1), groups});
  const Value y = normalizeGroups(node, b, groups, floorDivide(x.dim(1), groups));
  // Before opset 21 the scale and bias belong to groups, though exporters wrote both forms.
  if (node.opset() < 21 && node.input(1).count() != x.dim(1)) {
    return reshape(b, scaleChannels(node, b, y), x.shape());
  }
  return scaleChannels(node, b, reshape(b, y, x.shape()));
}

Value importLpNormalization(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const int64_t order = node.integer("p", 2);
  if (order != 1 && order != 2) fail("p must be 1 or 2, not {}", order);
  Value norm = reduceWidened(b, x, order == 1 ? Reduction::SumOfAbsolutes : Reduction::SumOfSquares,
                             {node.axis("axis", -1)});
  if (order == 2) norm = applyFunction(b, Function::Sqrt, {norm});
  // A line of zeros stays as it is.
  norm = where(b, equal(b, norm, scalarLike(b, 0, norm)), scalarLike(b, 1, norm), norm);
  return cast(b, divide(b, cast(b, x, norm.element()), norm), x.element());
}

/// Before ONNX defined the operator at opset 9, it had flags in the place of axes.
std::vector<int> normalizedAxesOf(const OnnxNode& node, int rank) {
  std::vector<int> axes = axisRange(0, rank);
  if (node.opset() >= 9) {
    const std::vector<int64_t> listed = node.integers("axes", {0, 2, 3});
    return listed.empty() ? axes : normalizeAxes(listed, rank);
  }
  if (!node.flag("across_channels")) std::erase(axes, 1);
  return axes;
}

Value importMeanVarianceNormalization(const OnnxNode& node, Builder& b) {
  constexpr double kUsualEpsilon = 1e-9;
  const double epsilon = node.opset() >= 29 ? node.real("epsilon", kUsualEpsilon) : kUsualEpsilon;
  const Value x = node.input(0);
  const Moments moments = momentsOf(b, x, normalizedAxesOf(node, x.rank()));
  if (node.opset() < 9 && !node.flag("normalize_variance", true)) {
    return cast(b, moments.deviations, x.element());
  }
  const Value spread = applyFunction(b, Function::Sqrt, {moments.variance});
  return cast(b, divide(b, moments.deviations, add(b, spread, scalarLike(b, epsilon, spread))),
              x.element());
}

}  // namespace

OperatorTable normalizationOperators() {
  return {
      {kOnnxDomain, "GroupNormalization", importGroupNormalization},
      {kOnnxDomain, "InstanceNormalization", importInstanceNormalization},
      {kOnnxDomain, "LayerNormalization", importLayerNormalization},
      {kOnnxDomain, "LpNormalization", importLpNormalization},
      {kOnnxDomain, "MeanVarianceNormalization", importMeanVarianceNormalization},
      {kOnnxDomain, "RMSNormalization", importRmsNormalization},
  };
}

}  // namespace rlx::compiler
