#include "compiler/error.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/operators/windows.h"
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

/// Adds the bias to a channels-last result, and gives it the node's type and layout.
Value finishConvolution(const OnnxNode& node, Builder& b, Value y) {
  if (node.hasInput(2)) y = add(b, y, reshape(b, widened(b, node.input(2)), {y.dim(-1)}));
  return moveAxis(b, cast(b, y, node.input(0).element()), -1, 1);
}

Value importConv(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const Sliding sliding = slidingOf(node, x, kernelOf(node, b));
  const Value weights = moveAxis(b, moveAxis(b, widened(b, node.input(1)), 1, -1), 0, -1);
  const Value image = moveAxis(b, widened(b, x), 1, -1);
  return finishConvolution(node, b, convolve(b, image, weights, sliding, node.integer("group", 1)));
}

Value padAxisEnd(Builder& b, Value x, int axis, Dim count) {
  Shape after(x.rank(), 0);
  after[axis] = count;
  return pad(b, x, scalarLike(b, 0, x), Shape(x.rank(), 0), after);
}

/// Replaces `count` axes from `axis` on by `extents`.
Value regroup(Builder& b, Value x, int axis, int count, const Shape& extents) {
  Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + axis, shape.begin() + axis + count), extents.begin(),
               extents.end());
  return reshape(b, x, shape);
}

/// Splits a kernel's axis into [taps, phases], where output position q * stride + phase sums
/// input q - j under tap j * stride + phase. The taps come out reversed, as a convolution has them.
Value splitIntoPhases(Builder& b, Value weights, int axis, int64_t stride, int64_t dilation) {
  if (dilation > 1) {
    const Dim kernel = weights.dim(axis);
    weights = padAxisEnd(b, unsqueeze(b, weights, axis + 1), axis + 1, dilation - 1);
    weights = regroup(b, weights, axis, 2, {kernel * dilation});
    weights = sliceAxis(b, weights, axis, 0, (kernel - 1) * dilation + 1);
  }
  const Dim taps = ceilDivide(weights.dim(axis), stride);
  weights = padAxisEnd(b, weights, axis, taps * stride - weights.dim(axis));
  return sliceAxis(b, regroup(b, weights, axis, 1, {taps, stride}), axis, taps - 1, taps, -1);
}

/// The part of a transposed convolution's full result that the node returns.
struct Crop {
  Shape starts;
  Shape extents;
};

Crop cropOf(const OnnxNode& node, const Shape& kernel, const Sliding& sliding) {
  const int rank = sliding.rank();
  const AutoPad mode = autoPadOf(node);
  const Extents extra = listOf(node, "output_padding", rank, 0);
  const Extents wanted = node.integers("output_shape");
  if (!wanted.empty() && std::ssize(wanted) != rank && std::ssize(wanted) != rank + 2) {
    fail("attribute \"output_shape\" has {} entries, not {}", wanted.size(), rank);
  }
  Crop crop;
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

/// A transposed convolution is an ordinary one with an output channel for each phase of the
/// strides, whose results are then interleaved. The input is not spread out with zeros.
Value importConvTranspose(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const int rank = spatialRankOf(x);
  const int64_t groups = node.integer("group", 1);
  if (groups < 1) fail("the number of groups must be positive");
  const Shape kernel = kernelOf(node, b);
  const Sliding declared = declaredSliding(node, rank);
  Crop crop = cropOf(node, kernel, declared);

  Value weights = widened(b, node.input(1));
  const Dim groupInputs = floorDivide(weights.dim(0), groups);
  const Dim groupOutputs = weights.dim(1);
  weights = regroup(b, weights, 0, 1, {groups, groupInputs});
  Sliding sliding{.strides = Extents(rank, 1)};
  Shape filter;
  Permutation tapAxes;
  Permutation phaseAxes;
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t stride = declared.strides[axis];
    const int tapAxis = 3 + 2 * axis;
    // Without a stride the convolution can dilate by itself.
    sliding.dilations.push_back(stride == 1 ? declared.dilations[axis] : 1);
    weights = splitIntoPhases(b, weights, tapAxis, stride,
                              declared.dilations[axis] / sliding.dilations[axis]);
    filter.push_back(weights.dim(tapAxis));
    tapAxes.push_back(tapAxis);
    phaseAxes.push_back(tapAxis + 1);

    // Pad only as far as the crop reaches.
    Dim& start = crop.starts[axis];
    b.require(isLess(0, crop.extents[axis]), "the output would have an extent of {}",
              {crop.extents[axis]});
    const Dim overhang = (filter.back() - 1) * sliding.dilations[axis];
    const Dim skipped = minOf(overhang, floorDivide(start, stride));
    sliding.padBefore.push_back(overhang - skipped);
    sliding.padAfter.push_back(
        maxOf(0, ceilDivide(start + crop.extents[axis], stride) - x.dim(axis + 2)));
    start = start - skipped * stride;
  }
  // [groups, inputs, outputs, (taps, phases)...] to [taps..., inputs, (groups, phases...,
  // outputs)].
  Permutation order = tapAxes;
  order.insert(order.end(), {1, 0});
  order.insert(order.end(), phaseAxes.begin(), phaseAxes.end());
  order.push_back(2);
  Shape channels = shapeOf(declared.strides);
  channels.insert(channels.begin(), groups);
  channels.push_back(groupOutputs);
  filter.insert(filter.end(), {groupInputs, product(channels)});
  weights = reshape(b, transpose(b, weights, order), filter);

  Value y = convolve(b, moveAxis(b, widened(b, x), 1, -1), weights, sliding, groups);
  Shape interleaved = {y.dim(0)};
  order = {0};
  for (int axis = 0; axis < rank; ++axis) {
    interleaved.push_back(y.dim(1 + axis) * declared.strides[axis]);
    order.insert(order.end(), {1 + axis, rank + 2 + axis});
  }
  interleaved.push_back(groupOutputs * groups);
  order.insert(order.end(), {rank + 1, 2 * rank + 2});
  y = reshape(b, transpose(b, regroup(b, y, rank + 1, 1, channels), order), interleaved);
  for (int axis = 0; axis < rank; ++axis) {
    y = sliceAxis(b, y, 1 + axis, crop.starts[axis], crop.extents[axis]);
  }
  return finishConvolution(node, b, y);
}

}  // namespace

OperatorTable convolutionOperators() {
  return {{kOnnxDomain, "Conv", importConv}, {kOnnxDomain, "ConvTranspose", importConvTranspose}};
}

}  // namespace rlx::compiler
