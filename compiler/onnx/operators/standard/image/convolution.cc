#include "compiler/error.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/transposed_convolution.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/operators/standard/image/windows.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

Shape kernelOf(const OnnxNode& node, Builder& b) {
  const Value weights = node.input(1);
  if (weights.rank() != spatialRankOf(node.input(0)) + 2) {
    fail("the weights {} don't suit the input {}", weights.type().text(),
         node.input(0).type().text());
  }
  Shape kernel(weights.shape().begin() + 2, weights.shape().end());
  if (node.integers("kernel_shape").empty()) return kernel;
  const Extents declared = listOf(node, "kernel_shape", weights.rank() - 2, 1);
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    b.require(isEqual(kernel[axis], declared[axis]),
              "kernel_shape has {} where the weights have {}", {declared[axis], kernel[axis]});
  }
  return kernel;
}

/// Gives a channels-last result the node's type and layout.
Value finishConvolution(const OnnxNode& node, Builder& b, Value y) {
  return moveAxis(b, cast(b, y, node.input(0).element()), -1, 1);
}

Value biasOf(const OnnxNode& node, Builder& b, Dim outputs) {
  return node.hasInput(2) ? reshape(b, widened(b, node.input(2)), {outputs}) : Value();
}

Value importConv(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const Sliding sliding = slidingOf(node, x, kernelOf(node, b));
  const Value weights = moveAxis(b, moveAxis(b, widened(b, node.input(1)), 1, -1), 0, -1);
  const Value image = moveAxis(b, widened(b, x), 1, -1);
  const Value y = convolve(b, image, weights, sliding, node.integer("group", 1));
  const Value bias = biasOf(node, b, y.dim(-1));
  return finishConvolution(node, b, bias ? add(b, y, bias) : y);
}

/// With the part of the full result that the node returns.
TransposedSliding transposedSlidingOf(const OnnxNode& node, const Shape& kernel,
                                      const Sliding& sliding) {
  const int rank = sliding.rank();
  const AutoPad mode = autoPadOf(node);
  const Extents extra = listOf(node, "output_padding", rank, 0);
  const Extents wanted = node.integers("output_shape");
  if (!wanted.empty() && std::ssize(wanted) != rank && std::ssize(wanted) != rank + 2) {
    fail("attribute \"output_shape\" has {} entries, not {}", wanted.size(), rank);
  }
  TransposedSliding crop{sliding.strides, sliding.dilations};
  for (int axis = 0; axis < rank; ++axis) {
    const Dim input = node.input(0).dim(axis + 2);
    const Dim full = (input - 1) * sliding.strides[axis] + extra[axis] +
                     (kernel[axis] - 1) * sliding.dilations[axis] + 1;
    Dim start = sliding.padBefore[axis];
    Dim extent = full - start - sliding.padAfter[axis];
    if (!wanted.empty() || mode == AutoPad::SameUpper || mode == AutoPad::SameLower) {
      extent = wanted.empty() ? input * sliding.strides[axis] : wanted[wanted.size() - rank + axis];
      const Dim total = maxOf(0, full - extent);
      start = mode == AutoPad::SameUpper ? floorDivide(total, 2) : ceilDivide(total, 2);
    }
    crop.starts.push_back(start);
    crop.extents.push_back(extent);
  }
  return crop;
}

Value importConvTranspose(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const int rank = spatialRankOf(x);
  const int64_t groups = node.integer("group", 1);
  if (groups < 1) fail("the number of groups must be positive");
  const Shape kernel = kernelOf(node, b);
  const TransposedSliding sliding = transposedSlidingOf(node, kernel, declaredSliding(node, rank));
  const Value image = moveAxis(b, widened(b, x), 1, -1);
  const Value weights = widened(b, node.input(1));
  const Value bias = biasOf(node, b, weights.dim(1) * groups);
  // Along one axis the result is only a view of the product, and what reads it can add the bias.
  const bool addsLast = bias && rank == 1;
  const Value y = convolveTransposed(b, image, weights, sliding, groups, addsLast ? Value() : bias);
  return finishConvolution(node, b, addsLast ? add(b, y, bias) : y);
}

}  // namespace

OperatorTable convolutionOperators() {
  return {{kOnnxDomain, "Conv", importConv}, {kOnnxDomain, "ConvTranspose", importConvTranspose}};
}

}  // namespace rlx::compiler
