#include "compiler/ir/ops/transposed_convolution.h"

#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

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
    weights = spreadAxis(b, weights, axis, dilation);
    weights = sliceAxis(b, weights, axis, 0, (kernel - 1) * dilation + 1);
  }
  const Dim taps = ceilDivide(weights.dim(axis), stride);
  weights = padAxisEnd(b, weights, axis, taps * stride - weights.dim(axis));
  return sliceAxis(b, regroup(b, weights, axis, 1, {taps, stride}), axis, taps - 1, taps, -1);
}

}  // namespace

// A transposed convolution is an ordinary one with an output channel for each phase of the
// strides, whose results are then interleaved. The input is not spread out with zeros.
Value convolveTransposed(Builder& b, Value x, Value weights, const TransposedSliding& transposed,
                         int64_t groups) {
  const int rank = x.rank() - 2;
  Shape starts = transposed.starts;
  const Dim groupInputs = floorDivide(weights.dim(0), groups);
  const Dim groupOutputs = weights.dim(1);
  weights = regroup(b, weights, 0, 1, {groups, groupInputs});
  Sliding sliding{.strides = Extents(rank, 1)};
  Shape filter;
  Permutation tapAxes;
  Permutation phaseAxes;
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t stride = transposed.strides[axis];
    const int tapAxis = 3 + 2 * axis;
    // Without a stride the convolution can dilate by itself.
    sliding.dilations.push_back(stride == 1 ? transposed.dilations[axis] : 1);
    weights = splitIntoPhases(b, weights, tapAxis, stride,
                              transposed.dilations[axis] / sliding.dilations[axis]);
    filter.push_back(weights.dim(tapAxis));
    tapAxes.push_back(tapAxis);
    phaseAxes.push_back(tapAxis + 1);

    // Pad only as far as the crop reaches.
    Dim& start = starts[axis];
    b.require(isLess(0, transposed.extents[axis]), "the output would have an extent of {}",
              {transposed.extents[axis]});
    const Dim overhang = (filter.back() - 1) * sliding.dilations[axis];
    const Dim skipped = minOf(overhang, floorDivide(start, stride));
    sliding.padBefore.push_back(overhang - skipped);
    sliding.padAfter.push_back(
        maxOf(0, ceilDivide(start + transposed.extents[axis], stride) - x.dim(axis + 1)));
    start = start - skipped * stride;
  }
  // [groups, inputs, outputs, (taps, phases)...] to [taps..., inputs, (groups, phases...,
  // outputs)].
  Permutation order = tapAxes;
  order.insert(order.end(), {1, 0});
  order.insert(order.end(), phaseAxes.begin(), phaseAxes.end());
  order.push_back(2);
  Shape channels = shapeOf(transposed.strides);
  channels.insert(channels.begin(), groups);
  channels.push_back(groupOutputs);
  filter.insert(filter.end(), {groupInputs, product(channels)});
  weights = reshape(b, transpose(b, weights, order), filter);

  Value y = convolve(b, x, weights, sliding, groups);
  Shape interleaved = {y.dim(0)};
  order = {0};
  for (int axis = 0; axis < rank; ++axis) {
    interleaved.push_back(y.dim(1 + axis) * transposed.strides[axis]);
    order.insert(order.end(), {1 + axis, rank + 2 + axis});
  }
  interleaved.push_back(groupOutputs * groups);
  order.insert(order.end(), {rank + 1, 2 * rank + 2});
  y = reshape(b, transpose(b, regroup(b, y, rank + 1, 1, channels), order), interleaved);
  for (int axis = 0; axis < rank; ++axis) {
    y = sliceAxis(b, y, 1 + axis, starts[axis], transposed.extents[axis]);
  }
  return y;
}

Value spreadAxis(Builder& b, Value x, int axis, int64_t step) {
  const Value padded = padAxisEnd(b, unsqueeze(b, x, axis + 1), axis + 1, step - 1);
  return regroup(b, padded, axis, 2, {x.dim(axis) * step});
}

}  // namespace rlx::compiler
