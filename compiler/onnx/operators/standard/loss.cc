// Classification losses. Axis 1 holds the classes, and the sums are taken in the compute type.
#include "compiler/error.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

enum class Summary : uint8_t { Mean, Sum, None };

/// Both have the shape of the scores without their class axis.
struct Samples {
  Value likelihoods;  ///< Weighted logarithms.
  Value weights;      ///< What each counts for in a mean.
};

Value widened(Builder& b, Value x) {
  return cast(b, x, computeTypeOf(x.element()));
}

void requireShape(Builder& b, Value value, const Shape& shape, std::string_view name) {
  if (value.rank() != std::ssize(shape)) {
    fail("the {} are {}, but must have the shape {}", name, value.type().text(), shapeText(shape));
  }
  for (int axis = 0; axis < value.rank(); ++axis) {
    b.require(isEqual(value.dim(axis), shape[axis]),
              text("axis {} of the {} has extent {{}}, but the scores ask for {{}}", axis, name),
              {value.dim(axis), shape[axis]});
  }
}

Shape shapeOfSamples(Value scores) {
  Shape shape = scores.shape();
  shape.erase(shape.begin() + 1);
  return shape;
}

Samples fromLabels(const OnnxNode& node, Builder& b, Value logarithms, Value classWeights) {
  const Shape shape = shapeOfSamples(logarithms);
  requireShape(b, node.input(1), shape, "labels");
  Value labels = reshape(b, cast(b, node.input(1), ElementType::Int64), shape);
  const Value firstClass = dimScalar(b, 0);
  Value isIgnored = scalar(b, 0, ElementType::Bool);
  if (node.has("ignore_index")) {
    isIgnored = equal(b, labels, dimScalar(b, node.integer("ignore_index")));
    labels = where(b, isIgnored, firstClass, labels);
  }
  // A gather would count a negative label from the end. Moved out of its reach, it fails the run.
  const Value beyond = minimum(b, labels, dimScalar(b, -1 - logarithms.dim(1)));
  labels = where(b, less(b, labels, firstClass), beyond, labels);

  const Value picked = squeeze(b, gatherElements(b, logarithms, unsqueeze(b, labels, 1), 1), 1);
  const Value weights = classWeights ? gather(b, classWeights, labels, 0)
                                     : broadcastTo(b, scalarLike(b, 1, picked), shape);
  const Value zero = scalarLike(b, 0, picked);
  return {where(b, isIgnored, zero, multiply(b, picked, weights)),
          where(b, isIgnored, zero, weights)};
}

/// The targets are probabilities. As in PyTorch, a mean counts every sample once.
Samples fromDenseTargets(const OnnxNode& node, Builder& b, Value logarithms, Value classWeights) {
  if (node.has("ignore_index")) fail("ignore_index needs integer labels, not dense targets");
  requireShape(b, node.input(1), logarithms.shape(), "targets");
  Value targets = reshape(b, cast(b, node.input(1), logarithms.element()), logarithms.shape());
  if (classWeights) {
    Shape alongClasses(logarithms.rank(), 1);
    alongClasses[1] = logarithms.dim(1);
    targets = multiply(b, targets, reshape(b, classWeights, alongClasses));
  }
  // A class that is impossible adds nothing as long as its target is zero.
  const Value zero = scalarLike(b, 0, targets);
  const Value terms = where(b, equal(b, targets, zero), zero, multiply(b, targets, logarithms));
  return {squeeze(b, reduce(b, terms, Reduction::Sum, {1}), 1),
          broadcastTo(b, scalarLike(b, 1, terms), shapeOfSamples(logarithms))};
}

Value sumOfAll(Builder& b, Value x) {
  return reshape(b, reduce(b, x, Reduction::Sum, axisRange(0, x.rank())), {});
}

Value lossOf(const OnnxNode& node, Builder& b, Value logarithms) {
  if (logarithms.rank() < 2 || !isFloat(logarithms.element())) {
    fail("the scores must be floats of rank 2 or more, not {}", node.input(0).type().text());
  }
  Value classWeights = node.optionalInput(2);
  if (classWeights) {
    requireShape(b, classWeights, {logarithms.dim(1)}, "weights");
    classWeights = cast(b, classWeights, logarithms.element());
  }
  const Samples samples = isFloat(node.input(1).element())
                              ? fromDenseTargets(node, b, logarithms, classWeights)
                              : fromLabels(node, b, logarithms, classWeights);
  const auto summary = node.choice<Summary>(
      "reduction", {{"mean", Summary::Mean}, {"sum", Summary::Sum}, {"none", Summary::None}});
  Value total = summary == Summary::None ? samples.likelihoods : sumOfAll(b, samples.likelihoods);
  if (summary == Summary::Mean) total = divide(b, total, sumOfAll(b, samples.weights));
  return cast(b, applyFunction(b, Function::Negate, {total}), node.input(0).element());
}

Value importNegativeLogLikelihoodLoss(const OnnxNode& node, Builder& b) {
  return lossOf(node, b, widened(b, node.input(0)));
}

Values importSoftmaxCrossEntropyLoss(const OnnxNode& node, Builder& b) {
  const Value logarithms = logSoftmax(b, widened(b, node.input(0)), 1);
  return {lossOf(node, b, logarithms), cast(b, logarithms, node.input(0).element())};
}

}  // namespace

OperatorTable lossOperators() {
  return {
      {kOnnxDomain, "NegativeLogLikelihoodLoss", importNegativeLogLikelihoodLoss},
      {kOnnxDomain, "SoftmaxCrossEntropyLoss", importSoftmaxCrossEntropyLoss},
  };
}

}  // namespace rlx::compiler
