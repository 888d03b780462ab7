// Gradients of matrix products, convolutions and pooling. Fusion has not run, so there are no
// epilogues.
#include "compiler/ir/ops/dense.h"

#include "compiler/gradients/rules.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/transposed_convolution.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler::gradients {
namespace {

/// The extents of an image between its batch and its channels.
Shape spatialShapeOf(Value image) {
  return {image.shape().begin() + 1, image.shape().end() - 1};
}

Value swapAxes(Builder& b, Value x, int first, int second) {
  Permutation order = identityPermutation(x.rank());
  std::swap(order[normalizeAxis(first, x.rank())], order[normalizeAxis(second, x.rank())]);
  return transpose(b, x, order);
}

/// A convolution of the image with the gradient as its filter. The batch takes the part of the
/// channels, and the strides trade places with the dilations.
Value filterGradient(Builder& b, const Conv& op, Value x, Value weights, Value gradient) {
  const int rank = op.sliding.rank();
  Shape grouped = x.shape();
  grouped.back() = op.groups;
  grouped.push_back(weights.dim(-2));
  Shape swapped = x.shape();
  swapped.front() = weights.dim(-2);
  swapped.back() = x.dim(0) * op.groups;
  const Value image = reshape(b, swapAxes(b, reshape(b, x, grouped), 0, -1), swapped);

  Sliding sliding = op.sliding;
  std::swap(sliding.strides, sliding.dilations);
  Value taps = convolve(b, image, moveAxis(b, gradient, 0, rank), sliding, op.groups);
  // Where the strides left the end of the image unread, there is room for more taps than exist.
  for (int axis = 0; axis < rank; ++axis) taps = sliceAxis(b, taps, 1 + axis, 0, weights.dim(axis));
  return moveAxis(b, taps, 0, rank);
}

/// Each window's gradient goes to its first maximum.
void reverseMaxPool(Step& step, Pool op) {
  Builder& b = step.builder();
  const auto asPixels = [&](Value image) {
    return reshape(b, image, {image.dim(0), product(spatialShapeOf(image)), image.dim(-1)});
  };
  op.locates = true;
  const Value positions = asPixels(pool(b, step.operand(0), op));
  const Value isInImage = less(b, dimScalar(b, -1), positions);
  const Value updates = onlyWhere(b, isInImage, asPixels(step.gradient()));
  step.setSum(0,
              scatterElements(b, asPixels(step.sum(0)), positions, updates, 1, ScatterMode::Add));
}

/// What each window's sum is multiplied by: the ratio of the pooling to the sum, over ones.
Value windowWeights(Builder& b, Pool op, Value x) {
  Type plane = x.type();
  plane.shape.front() = 1;
  plane.shape.back() = 1;
  const Value ones = filled(b, 1, plane);
  const Value pooled = pool(b, ones, op);
  op.pooling = Pooling::Sum;
  const Value taps = pool(b, ones, op);
  return unlessZero(b, taps, divide(b, pooled, taps));
}

/// The gradients are laid where their windows start, and each pixel sums those that reach it.
void reverseSumPool(Step& step, const Pool& op) {
  Builder& b = step.builder();
  const Value x = step.operand(0);
  const int rank = op.sliding.rank();
  Value spread = step.gradient();
  if (op.pooling != Pooling::Sum) spread = multiply(b, spread, windowWeights(b, op, x));
  Pool back{Pooling::Sum, op.kernel, {Extents(rank, 1), op.sliding.dilations}};
  for (int axis = 0; axis < rank; ++axis) {
    spread = spreadAxis(b, spread, 1 + axis, op.sliding.strides[axis]);
    const Dim end = op.sliding.padBefore[axis] + x.dim(1 + axis);
    back.sliding.padBefore.push_back((op.kernel[axis] - 1) * op.sliding.dilations[axis]);
    back.sliding.padAfter.push_back(maxOf(0, end - spread.dim(1 + axis)));
  }
  Value sums = pool(b, spread, back);
  for (int axis = 0; axis < rank; ++axis) {
    sums = sliceAxis(b, sums, 1 + axis, op.sliding.padBefore[axis], x.dim(1 + axis));
  }
  step.pass(0, sums);
}

}  // namespace

void reversePrimitive(Step& step, const MatMul& /*op*/) {
  Builder& b = step.builder();
  const Value left = step.operand(0);
  const Value right = step.operand(1);
  const Value gradient = step.gradient();
  if (step.needs(0)) step.passSummed(0, matMul(b, gradient, swapAxes(b, right, -2, -1)));
  if (!step.needs(1)) return;
  if (product(std::span(right.shape()).first(right.rank() - 2)) != 1) {
    step.passSummed(1, matMul(b, swapAxes(b, left, -2, -1), gradient));
    return;
  }
  // One matrix serves every batch, so the product itself can sum over them.
  const int last = left.rank() - 1;
  step.pass(1, matMul(b, swapAxes(b, flatten(b, left, last), 0, 1), flatten(b, gradient, last)));
}

void reversePrimitive(Step& step, const Conv& op) {
  Builder& b = step.builder();
  const Value x = step.operand(0);
  const Value weights = step.operand(1);
  if (step.needs(0)) {
    const TransposedSliding sliding{op.sliding.strides, op.sliding.dilations, op.sliding.padBefore,
                                    spatialShapeOf(x)};
    const Value filter = moveAxis(b, moveAxis(b, weights, -2, 0), -1, 0);
    step.pass(0, convolveTransposed(b, step.gradient(), filter, sliding, op.groups));
  }
  if (step.needs(1)) step.pass(1, filterGradient(b, op, x, weights, step.gradient()));
}

void reversePrimitive(Step& step, const Pool& op) {
  op.pooling == Pooling::Max ? reverseMaxPool(step, op) : reverseSumPool(step, op);
}

}  // namespace rlx::compiler::gradients
