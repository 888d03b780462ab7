#include "compiler/ir/ops/transposed_convolution.h"

#include <map>
#include <numeric>
#include <utility>

#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/elementwise.h"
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

/// Neighbouring phases of one axis that have weights under the same taps.
struct PhaseGroup {
  int64_t firstPhase = 0;
  int64_t phases = 0;
  Dim firstTap = 0;
  Dim taps = 0;
  int64_t tapStep = 1;
};

/// Leaves out the zeros that splitIntoPhases adds: they would carry a NaN or an infinity to outputs
/// that don't read it.
std::vector<PhaseGroup> groupPhases(Dim kernel, Dim taps, int64_t stride, int64_t dilation) {
  if (!kernel.isConstant() || kernel == 0 || stride == 1) return {{.phases = stride, .taps = taps}};
  std::map<int64_t, PhaseGroup> used;
  for (int64_t index = 0; index < kernel.constant(); ++index) {
    PhaseGroup& own = used[index * dilation % stride];
    own.firstTap = taps - 1 - index * dilation / stride;
    own.taps = own.taps + 1;
  }
  std::vector<PhaseGroup> groups;
  int64_t next = 0;
  for (const auto& [phase, own] : used) {
    if (phase > next) groups.push_back({next, phase - next});
    if (groups.empty() || groups.back().taps != own.taps ||
        groups.back().firstTap != own.firstTap) {
      groups.push_back({phase, 0, own.firstTap, own.taps, dilation / std::gcd(dilation, stride)});
    }
    ++groups.back().phases;
    next = phase + 1;
  }
  if (next < stride) groups.push_back({next, stride - next});
  return groups;
}

/// Convolves x with weights [groups, inputs, outputs, (taps, phases)...], one group of phases of
/// each axis at a time, into [batch, positions..., groups, phases..., outputs].
struct PhaseConvolution {
  Builder& b;
  Value x;
  Value weights;
  Value bias;  ///< [groups, 1 for each axis..., outputs], or null.
  Sliding sliding;
  Shape positions;
  std::vector<std::vector<PhaseGroup>> phaseGroups;

  /// `chosen` has a group for each of the first axes.
  Value build(std::vector<PhaseGroup> chosen = {}) const {
    const int axis = static_cast<int>(chosen.size());
    if (axis == sliding.rank()) return buildPart(chosen);
    Values parts;
    chosen.emplace_back();
    for (const PhaseGroup& group : phaseGroups[axis]) {
      chosen.back() = group;
      parts.push_back(build(chosen));
    }
    return concat(b, parts, sliding.rank() + 2 + axis);
  }

  Value buildPart(const std::vector<PhaseGroup>& chosen) const {
    const int rank = sliding.rank();
    Shape channels = {weights.dim(0)};
    for (const PhaseGroup& group : chosen) channels.emplace_back(group.phases);
    channels.push_back(weights.dim(2));
    if (std::ranges::count(chosen, Dim(0), &PhaseGroup::taps) > 0) {
      Shape shape = {x.dim(0)};
      shape.insert(shape.end(), positions.begin(), positions.end());
      shape.insert(shape.end(), channels.begin(), channels.end());
      return broadcastTo(b, bias ? bias : scalarLike(b, 0, x), shape);
    }

    // To [taps..., inputs, (groups, phases..., outputs)].
    Value part = weights;
    Sliding own = sliding;
    Shape filter;
    Permutation order;
    Permutation channelAxes = {1, 0};
    for (int axis = 0; axis < rank; ++axis) {
      const PhaseGroup& group = chosen[axis];
      const int tapAxis = 3 + 2 * axis;
      part = sliceAxis(b, part, tapAxis, group.firstTap, group.taps, group.tapStep);
      part = sliceAxis(b, part, tapAxis + 1, group.firstPhase, group.phases);
      own.dilations[axis] *= group.tapStep;
      filter.push_back(group.taps);
      order.push_back(tapAxis);
      channelAxes.push_back(tapAxis + 1);
    }
    order.insert(order.end(), channelAxes.begin(), channelAxes.end());
    order.push_back(2);
    filter.insert(filter.end(), {weights.dim(1), product(channels)});
    Value y = convolve(b, x, reshape(b, transpose(b, part, order), filter), own,
                       weights.dim(0).constant());
    if (bias) y = add(b, y, reshape(b, broadcastTo(b, bias, channels), {product(channels)}));
    y = regroup(b, y, rank + 1, 1, channels);
    for (int axis = 0; axis < rank; ++axis) {
      y = sliceAxis(b, y, 1 + axis, chosen[axis].firstTap, positions[axis]);
    }
    return y;
  }
};

}  // namespace

// A transposed convolution is an ordinary one with an output channel for each phase of the
// strides, whose results are then interleaved. The input is not spread out with zeros.
Value convolveTransposed(Builder& b, Value x, Value weights, const TransposedSliding& transposed,
                         int64_t groups, Value bias) {
  const int rank = x.rank() - 2;
  Shape starts = transposed.starts;
  const Dim groupInputs = floorDivide(weights.dim(0), groups);
  const Dim groupOutputs = weights.dim(1);
  weights = regroup(b, weights, 0, 1, {groups, groupInputs});
  if (bias) {
    Shape channels(rank + 2, 1);
    channels.front() = groups;
    channels.back() = groupOutputs;
    bias = reshape(b, bias, channels);
  }
  Sliding sliding{.strides = Extents(rank, 1)};
  Shape positions;
  std::vector<std::vector<PhaseGroup>> phaseGroups;
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t stride = transposed.strides[axis];
    const int tapAxis = 3 + 2 * axis;
    // Without a stride the convolution can dilate by itself.
    sliding.dilations.push_back(stride == 1 ? transposed.dilations[axis] : 1);
    const int64_t spread = transposed.dilations[axis] / sliding.dilations[axis];
    const Dim kernel = weights.dim(tapAxis);
    weights = splitIntoPhases(b, weights, tapAxis, stride, spread);
    const Dim taps = weights.dim(tapAxis);
    phaseGroups.push_back(groupPhases(kernel, taps, stride, spread));

    // Pad only as far as the crop reaches.
    Dim& start = starts[axis];
    b.require(isLess(0, transposed.extents[axis]), "the output would have an extent of {}",
              {transposed.extents[axis]});
    const Dim overhang = (taps - 1) * sliding.dilations[axis];
    const Dim skipped = minOf(overhang, floorDivide(start, stride));
    sliding.padBefore.push_back(overhang - skipped);
    sliding.padAfter.push_back(
        maxOf(0, ceilDivide(start + transposed.extents[axis], stride) - x.dim(axis + 1)));
    positions.push_back(x.dim(axis + 1) + sliding.padAfter.back() - skipped);
    start = start - skipped * stride;
  }
  Value y =
      PhaseConvolution{b, x, weights, bias, sliding, positions, std::move(phaseGroups)}.build();
  Shape interleaved = {y.dim(0)};
  Permutation order = {0};
  for (int axis = 0; axis < rank; ++axis) {
    interleaved.push_back(y.dim(1 + axis) * transposed.strides[axis]);
    order.insert(order.end(), {1 + axis, rank + 2 + axis});
  }
  interleaved.push_back(groupOutputs * groups);
  order.insert(order.end(), {rank + 1, 2 * rank + 2});
  y = reshape(b, transpose(b, y, order), interleaved);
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
