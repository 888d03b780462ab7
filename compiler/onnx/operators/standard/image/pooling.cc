#include "compiler/error.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/graph/dim_lists.h"
#include "compiler/onnx/operators/standard/image/windows.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

Pool poolOf(const OnnxNode& node, Pooling pooling) {
  const Shape kernel = shapeOf(node.integers("kernel_shape"));
  // ONNX gives auto_pad the same output extents in both modes.
  const bool ceilMode = node.flag("ceil_mode") && autoPadOf(node) == AutoPad::NotSet;
  return {pooling, kernel, slidingOf(node, node.input(0), kernel), ceilMode};
}

Value poolImage(Builder& b, Value x, const Pool& op) {
  return moveAxis(b, pool(b, moveAxis(b, x, 1, -1), op), -1, 1);
}

/// Renumbers the row-major positions of pixels in column-major order.
Value columnMajor(Builder& b, Value positions, Value x) {
  Value result = scalarLike(b, 0, positions);
  for (int axis = x.rank() - 1; axis >= 2; --axis) {
    const Value extent = dimScalar(b, x.dim(axis));
    const Value coordinate = applyFunction(b, Function::Modulo, {positions, extent});
    result = add(b, multiply(b, result, extent), coordinate);
    positions = divide(b, positions, extent);
  }
  return result;
}

/// Where each image plane [batch, channel] of `shape` starts, shaped to broadcast against it.
Value planeStarts(Builder& b, const Shape& shape) {
  Shape planes(shape.size(), 1);
  planes[0] = shape[0];
  planes[1] = shape[1];
  const Value numbers = reshape(b, iota(b, shape[0] * shape[1]), planes);
  return multiply(b, numbers, dimScalar(b, product(std::span(shape).subspan(2))));
}

Values importMaxPool(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  Pool op = poolOf(node, Pooling::Max);
  const Value y = poolImage(b, x, op);
  if (!node.usesOutput(1)) return {y};
  op.locates = true;
  Value positions = poolImage(b, x, op);
  if (node.flag("storage_order")) positions = columnMajor(b, positions, x);
  return {y, add(b, positions, planeStarts(b, x.shape()))};
}

Value importMaxUnpool(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const int rank = spatialRankOf(x);
  const Extents kernel = listOf(node, "kernel_shape", rank, 1);
  const Sliding sliding = declaredSliding(node, rank);
  Shape shape = x.shape();
  for (int axis = 0; axis < rank; ++axis) {
    shape[axis + 2] = (shape[axis + 2] - 1) * sliding.strides[axis] + kernel[axis] -
                      sliding.padBefore[axis] - sliding.padAfter[axis];
  }
  if (node.hasInput(2)) {
    // The indices then count in this shape, as MaxPool's count in its input.
    shape = inputDims(node, b, 2);
    if (std::ssize(shape) != x.rank()) fail("output_shape doesn't match {}", x.type().text());
    for (Dim& extent : shape) extent = asExtent(b, extent);
  }
  const Value flat = scatterElements(b, broadcastTo(b, scalarLike(b, 0, x), {product(shape)}),
                                     reshape(b, node.input(1), {x.count()}),
                                     reshape(b, x, {x.count()}), 0, ScatterMode::Replace);
  return reshape(b, flat, shape);
}

Value importAveragePool(const OnnxNode& node, Builder& b) {
  const bool countsPadding = node.flag("count_include_pad");
  return poolImage(b, node.input(0),
                   poolOf(node, countsPadding ? Pooling::AverageWithPadding : Pooling::Average));
}

/// The p-norm of the elements that `sum` adds up.
template <typename Sum>
Value norm(const OnnxNode& node, Builder& b, const Sum& sum) {
  const auto order = static_cast<double>(node.integer("p", 2));
  if (order < 1) fail("attribute \"p\" must be positive");
  const Value x = widened(b, node.input(0));
  const auto power = [&](Value base, double exponent) {
    return applyFunction(b, Function::Power, {base, scalarLike(b, exponent, base)});
  };
  const Value y = order == 2
                      ? applyFunction(b, Function::Sqrt, {sum(multiply(b, x, x))})
                      : power(sum(power(applyFunction(b, Function::Abs, {x}), order)), 1 / order);
  return cast(b, y, node.input(0).element());
}

Value importLpPool(const OnnxNode& node, Builder& b) {
  return norm(node, b, [&](Value x) { return poolImage(b, x, poolOf(node, Pooling::Sum)); });
}

Value reduceImage(Builder& b, Value x, Reduction reduction) {
  return reduce(b, x, reduction, axisRange(2, 2 + spatialRankOf(x)));
}

Value importGlobalAveragePool(const OnnxNode& node, Builder& b) {
  return reduceImage(b, node.input(0), Reduction::Mean);
}

Value importGlobalMaxPool(const OnnxNode& node, Builder& b) {
  return reduceImage(b, node.input(0), Reduction::Max);
}

Value importGlobalLpPool(const OnnxNode& node, Builder& b) {
  return norm(node, b, [&](Value x) { return reduceImage(b, x, Reduction::Sum); });
}

Value importLrn(const OnnxNode& node, Builder& b) {
  const Value x = widened(b, node.input(0));
  const int64_t size = node.integer("size");
  if (size < 1) fail("attribute \"size\" must be positive");
  // The window slides along the channels, so the pixels take the place of channels.
  const Dim pixels = product(std::span(x.shape()).last(spatialRankOf(x)));
  const Value squares = reshape(b, multiply(b, x, x), {x.dim(0), x.dim(1), pixels});
  const Pool window{Pooling::Sum, {size}, {{1}, {1}, {(size - 1) / 2}, {size / 2}}};
  const Value sums = reshape(b, pool(b, squares, window), x.shape());
  const Value alpha = scalarLike(b, node.real("alpha", 1e-4) / static_cast<double>(size), x);
  const Value base = add(b, multiply(b, sums, alpha), scalarLike(b, node.real("bias", 1), x));
  const Value exponent = scalarLike(b, -node.real("beta", 0.75), x);
  const Value y = multiply(b, x, applyFunction(b, Function::Power, {base, exponent}));
  return cast(b, y, node.input(0).element());
}

}  // namespace

OperatorTable poolingOperators() {
  return {
      {kOnnxDomain, "AveragePool", importAveragePool},
      {kOnnxDomain, "GlobalAveragePool", importGlobalAveragePool},
      {kOnnxDomain, "GlobalLpPool", importGlobalLpPool},
      {kOnnxDomain, "GlobalMaxPool", importGlobalMaxPool},
      {kOnnxDomain, "LRN", importLrn},
      {kOnnxDomain, "LpPool", importLpPool},
      {kOnnxDomain, "MaxPool", importMaxPool},
      {kOnnxDomain, "MaxUnpool", importMaxUnpool},
  };
}

}  // namespace rlx::compiler
