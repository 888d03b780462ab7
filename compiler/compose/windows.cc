#include "compiler/compose/windows.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "compiler/compose/scatter.h"
#include "compiler/compose/term.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

/// Combines the taps of each window, in order. Pairs of neighbouring taps are combined once for all
/// the windows that share them, so a window of w taps takes about log2(w) steps.
Values combineTaps(Builder& b, const Combiner& combiner, const Values& tensors, int axis,
                   WindowAxis window) {
  const auto tap = [&](int64_t number, Dim count, int64_t stride) {
    return sliceEach(b, tensors, axis, number * window.dilation, count, stride);
  };
  if (window.taps == 1) return tap(0, window.count, window.stride);
  if (window.taps % 2 != 0) {
    --window.taps;
    const Values rest = combineTaps(b, combiner, tensors, axis, window);
    return combiner.apply(rest, tap(window.taps, window.count, window.stride));
  }
  const int64_t step =
      window.taps == 2 ? window.stride : std::gcd(window.stride, 2 * window.dilation);
  const WindowAxis ofPairs{window.taps / 2, window.stride / step, 2 * window.dilation / step,
                           window.count};
  const Dim pairs = window.taps == 2 ? window.count : maxOf(ofPairs.span(), 0);
  const Values first = tap(0, pairs, step);
  return combineTaps(b, combiner, combiner.apply(first, tap(1, pairs, step)), axis, ofPairs);
}

/// Going from the last axis to the first keeps each window's elements in row-major order.
Values combineWindows(Builder& b, const Combiner& combiner, Reduced inputs,
                      const Windows& windows) {
  Values& tensors = inputs.tensors;
  for (size_t index = 0; index < tensors.size(); ++index) {
    tensors[index] = applyPadding(b, tensors[index], inputs.initials[index], windows.padding);
  }
  for (int axis = tensors.front().rank() - 1; axis >= 0; --axis) {
    tensors = combineTaps(b, combiner, tensors, axis, windows.axes[axis]);
  }
  return tensors;
}

/// The sums or maxima by the pooling kernel, whose vectors run along the axes after the windowed
/// ones. Null where it doesn't apply; slices are then the faster way in any case.
Value poolWindows(Builder& b, ScatterMode mode, Value x, Value initial, const Windows& windows) {
  const bool isSum = mode == ScatterMode::Add && splatOf(initial) == 0;
  const bool isMax =
      mode == ScatterMode::Max && splatOf(initial) == -std::numeric_limits<double>::infinity();
  if (!isFloat(x.element()) || (!isSum && !isMax)) return {};
  const Padding& padding = windows.padding;
  const auto isUntouched = [&](int axis) {
    return windows.axes[axis].taps == 1 && windows.axes[axis].stride == 1 &&
           padding.before[axis] == 0 && padding.after[axis] == 0 && padding.interior[axis] == 0;
  };
  int first = 0;
  int end = x.rank();
  while (first < end && isUntouched(first)) ++first;
  while (first < end && isUntouched(end - 1)) --end;
  const std::span<const Dim> extents = x.shape();
  const Dim channels = product(extents.subspan(end));
  if (first == end || end - first > cpu::kWindowAxes || channels == 1) return {};

  Pool op{.pooling = isSum ? Pooling::Sum : Pooling::Max};
  Shape shape = {product(extents.first(first))};
  Shape counts = shape;
  for (int axis = first; axis < end; ++axis) {
    if (padding.before[axis] < 0 || padding.after[axis] < 0 || padding.interior[axis] > 0)
      return {};
    const WindowAxis& window = windows.axes[axis];
    // The kernel needs room for one window, which is cut off again if there was none.
    const Dim lacking = maxOf(window.reach() - padding.paddedExtent(axis, extents[axis]), 0);
    op.kernel.emplace_back(window.taps);
    op.sliding.strides.push_back(window.stride);
    op.sliding.dilations.push_back(window.dilation);
    op.sliding.padBefore.emplace_back(padding.before[axis]);
    op.sliding.padAfter.push_back(lacking + padding.after[axis]);
    shape.push_back(extents[axis]);
    counts.push_back(window.count);
  }
  shape.push_back(channels);
  counts.push_back(channels);
  const Slice kept{Shape(counts.size(), 0), Shape(counts.size(), 1), counts};
  return reshape(b, b.add(kept, {pool(b, reshape(b, x, shape), op)}), windows.counts());
}

}  // namespace

Windows placeWindows(const Shape& shape, Padding padding, std::vector<WindowAxis> axes) {
  for (int axis = 0; axis < std::ssize(axes); ++axis) {
    const Dim room = padding.paddedExtent(axis, shape[axis]) - axes[axis].reach();
    axes[axis].count = maxOf(floorDivide(room, axes[axis].stride) + 1, 0);
  }
  return {std::move(padding), std::move(axes)};
}

Values reduceWindows(Builder& b, const Combiner& combiner, const Reduced& inputs,
                     const Windows& windows) {
  Values pooled;
  for (size_t index = 0; index < combiner.plain.size(); ++index) {
    pooled.push_back(poolWindows(b, combiner.plain[index], inputs.tensors[index],
                                 inputs.initials[index], windows));
  }
  if (!pooled.empty() && std::ranges::count(pooled, Value()) == 0) return pooled;
  return combiner.apply(inputs.initials, combineWindows(b, combiner, inputs, windows));
}

Value selectAndScatter(Builder& b, Value x, Value source, Value initial, const Windows& windows,
                       const std::function<Value(Value left, Value right)>& prefersLeft,
                       const Combiner& scatter) {
  // Each element travels with its position, which is -1 in the padding.
  const Combiner chooser{.apply = [&](const Values& left, const Values& right) -> Values {
    const Term isPreferred(b, prefersLeft(left[0], right[0]));
    const Term keepsLeft = (isPreferred & (Term(b, left[1]) >= 0)) | (Term(b, right[1]) < 0);
    return {where(b, keepsLeft, left[0], right[0]), where(b, keepsLeft, left[1], right[1])};
  }};
  const Reduced candidates{{x, reshape(b, iota(b, x.count()), x.shape())},
                           {scalarLike(b, 1, x), dimScalar(b, -1)}};
  const Value chosen = combineWindows(b, chooser, candidates, windows).back();
  source = withOneShape(b, {chosen, source}).back();

  const Term rows(b, reshape(b, chosen, {chosen.count(), 1}));
  const RowUpdates blocks{rows, {reshape(b, source, {chosen.count(), 1, 1})}, rows >= 0};
  const Value target = broadcastTo(b, initial, {x.count(), 1});
  return reshape(b, scatterRows(b, scatter, {target}, blocks).front(), x.shape());
}

}  // namespace rlx::compiler
