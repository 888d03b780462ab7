// Operators that take parts of a tensor.
#include "compiler/onnx/operators/standard/slicing.h"

#include <limits>

#include "compiler/compose/elements.h"
#include "compiler/error.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/graph/dim_lists.h"
#include "compiler/onnx/graph/graph_importer.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

/// A bound of Slice, counted from the front and clamped to [lowest, highest].
Dim clampedBound(Builder& b, Dim bound, Dim extent, Dim lowest, Dim highest) {
  // An extent is not negative, though its formula may not show that.
  if (highest == extent && (bound == 0 || bound == extent)) return bound;
  if (!bound.isConstant()) {
    return clamp(select(isLess(bound, 0), bound + extent, bound), lowest, highest);
  }
  const int64_t given = bound.constant();
  if (given >= kMaxExtent) return highest;
  if (given <= -kMaxExtent) return minOf(lowest, highest);
  // Some exporters spell "to the end" in these ways.
  const bool meansEnd = given == std::numeric_limits<int32_t>::max() || given == 1'000'000'000;
  if (meansEnd && !extent.isConstant() && extent.range().lower <= given) {
    b.require(isAtMost(extent, bound),
              "the end {} falls inside an axis of extent {}; fix that "
              "extent with --dim",
              {bound, extent});
    return highest;
  }
  if (given >= 0) return minOf(bound, highest);
  const Dim position = maxOf(bound + extent, lowest);
  return highest == extent ? position : minOf(position, highest);
}

struct AxisSlice {
  Dim start;
  Dim extent;
};

/// The step is given as a direction and a positive size.
AxisSlice sliceOfAxis(Builder& b, Dim extent, Dim start, Dim end, bool isForward, Dim stride) {
  if (!isForward) {
    // By the letter these give nothing. They are how exporters say "to the end", in either
    // direction, and ONNX Runtime runs to the front.
    const Dim isOpen =
        either(isEqual(end, kNoUpperBound), isEqual(end, std::numeric_limits<int32_t>::max()));
    if (end.isConstant() || isReadAtRunTime(end)) end = select(isOpen, -kMaxExtent - 1, end);
  }
  const Dim highest = isForward ? extent : extent - 1;
  const Dim first = clampedBound(b, start, extent, 0, highest);
  const Dim stop = clampedBound(b, end, extent, isForward ? 0 : -1, highest);
  const Dim distance = isForward ? stop - first : first - stop;
  const Dim span = distance == extent ? extent : maxOf(distance, 0);
  return {first, stride == 1 ? span : ceilDivide(span, stride)};
}

/// The lists have an entry for each of `axes`.
Value sliceByDims(Builder& b, Value x, const Shape& axes, const Shape& starts, const Shape& ends,
                  const Shape& givenSteps) {
  Slice slice{spreadOverAxes(axes, starts, x.rank(), 0),
              spreadOverAxes(axes, givenSteps, x.rank(), 1), x.shape()};
  const Shape stops = spreadOverAxes(axes, ends, x.rank(), kNoUpperBound);
  for (int axis = 0; axis < x.rank(); ++axis) {
    Dim& start = slice.starts[axis];
    Dim& step = slice.steps[axis];
    if (start == 0 && stops[axis] == kNoUpperBound && step == 1) continue;
    b.require(negation(isEqual(step, 0)), "a step is 0");
    step = clamp(step, -kMaxExtent, kMaxExtent);
    const Dim isForward = isLess(0, step);
    const Dim stride = maxOf(maxOf(step, -step), 1);
    const auto going = [&](bool forward) {
      if (isForward == (forward ? 0 : 1)) return AxisSlice();
      return sliceOfAxis(b, x.dim(axis), start, stops[axis], forward, stride);
    };
    const AxisSlice forward = going(true);
    const AxisSlice backward = going(false);
    start = select(isForward, forward.start, backward.start);
    slice.shape[axis] = select(isForward, forward.extent, backward.extent);
    // A step that is never taken may be too large to multiply by a stride.
    const Dim isTaken = isLess(1, slice.shape[axis]);
    if (isTaken == 0 || stride.range().upper == kMaxExtent) step = select(isTaken, step, 1);
  }
  return b.add(slice, {x});
}

/// What the known bounds leave of the input, and the axes whose bounds are data.
struct PartialSlice {
  Value x;
  std::vector<MovingAxis> moving;
};

/// Empty unless there are such axes, and each is known and has a step of 1.
std::optional<PartialSlice> sliceByKnownBounds(const OnnxNode& node, Builder& b, const Shape& axes,
                                               const Shape& steps) {
  const auto isList = [&](size_t index) {
    const Value list = node.optionalInput(index);
    return list && list.shape() == Shape{std::ssize(axes)} &&
           (list.element() == ElementType::Int32 || list.element() == ElementType::Int64);
  };
  if (node.opset() < 10 || !isList(1) || !isList(2) || !constantsOf(axes) ||
      steps.size() != axes.size() || (knownDims(node.input(1)) && knownDims(node.input(2)))) {
    return {};
  }
  PartialSlice partial;
  Shape starts(axes.size(), 0);
  Shape ends(axes.size(), kNoUpperBound);
  for (int64_t entry = 0; entry < std::ssize(axes); ++entry) {
    const Value start = elementAt(b, node.input(1), entry);
    const Value end = elementAt(b, node.input(2), entry);
    if (knownDims(start) && knownDims(end)) {
      starts[entry] = knownDims(start)->front();
      ends[entry] = knownDims(end)->front();
    } else if (steps[entry] == 1) {
      partial.moving.push_back({static_cast<int>(axes[entry].constant()), start, end});
    } else {
      return {};
    }
  }
  partial.x = sliceByDims(b, node.input(0), axes, starts, ends, steps);
  return partial;
}

Value importSlice(const OnnxNode& node, Builder& b) {
  const auto bounds = [&](std::string_view name, size_t index) {
    const std::optional<Shape> given = attributeOrInputDims(node, b, name, index, 10);
    if (!given) fail("it needs starts and ends as {}s", node.opset() < 10 ? "attribute" : "input");
    return *given;
  };
  const Value x = node.input(0);
  // A list that is read here, and then not needed, is dropped with the other dead nodes.
  const Shape starts = bounds("starts", 1);
  const Shape ends = bounds("ends", 2);
  const Shape axes = normalizeAxisDims(
      b, attributeOrInputDims(node, b, "axes", 3, 10).value_or(leadingAxes(starts.size())),
      x.rank());
  const bool hasSteps = node.opset() >= 10 && node.hasInput(4);
  const Shape steps = hasSteps ? inputDims(node, b, 4) : Shape(axes.size(), 1);

  MovingSlices& movingSlices = node.call().importer.movingSlices;
  const std::optional<PartialSlice> partial = sliceByKnownBounds(node, b, axes, steps);
  if (const Value block = partial ? movingSlices.proven(b, partial->x, partial->moving) : Value()) {
    return block;
  }
  const Value sliced = sliceByDims(b, x, axes, starts, ends, steps);
  if (partial) movingSlices.remember(sliced, partial->x, partial->moving);
  return sliced;
}

Values importSplit(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const int axis = node.axis("axis", 0);
  const auto count = static_cast<int64_t>(node.outputCount());
  if (node.opset() >= 18 && node.integer("num_outputs", count) != count) {
    fail("its num_outputs is {}, but it has {} outputs", node.integer("num_outputs"), count);
  }
  Shape sizes;
  if (node.opset() < 13) {
    sizes = shapeOf(node.integers("split"));
  } else if (node.hasInput(1) && node.input(1).count() != 0) {
    const Dim given = node.input(1).count();
    b.require(isEqual(given, count), "it has {} sizes for {} outputs", {given, count});
    sizes = readDims(b, reshape(b, node.input(1), {count}));
  }
  if (!sizes.empty()) {
    if (std::ssize(sizes) != count) fail("it has {} sizes for {} outputs", sizes.size(), count);
    return splitAxis(b, x, axis, sizes);
  }
  if (node.opset() < 18) {
    b.require(isEqual(modulo(x.dim(axis), count), 0), "{} can't be split in {} equal parts",
              {x.dim(axis), count});
    return splitAxis(b, x, axis, Shape(count, floorDivide(x.dim(axis), count)));
  }
  sizes.assign(count, ceilDivide(x.dim(axis), count));
  sizes.back() = x.dim(axis) - sizes.back() * (count - 1);
  b.require(isAtMost(0, sizes.back()),
            "{} can't be split in {} parts of which only the last is smaller",
            {x.dim(axis), count});
  return splitAxis(b, x, axis, sizes);
}

}  // namespace

Values splitAxis(Builder& b, Value x, int axis, const Shape& sizes) {
  Shape bounds = {0};
  for (const Dim size : sizes) bounds.push_back(bounds.back() + asExtent(b, size));
  b.require(isEqual(bounds.back(), x.dim(axis)),
            "the parts add up to {}, but the axis has extent {}", {bounds.back(), x.dim(axis)});
  Values parts;
  for (size_t part = 0; part < sizes.size(); ++part) {
    parts.push_back(sliceAxis(b, x, axis, bounds[part], bounds[part + 1] - bounds[part]));
  }
  return parts;
}

OperatorTable slicingOperators() {
  return {
      {kOnnxDomain, "Slice", importSlice},
      {kOnnxDomain, "Split", importSplit},
  };
}

}  // namespace rlx::compiler
