// Operators that put a larger tensor together from their inputs.
#include "compiler/ir/ops/assembly.h"

#include <algorithm>

#include "compiler/error.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/graph/dim_lists.h"
#include "compiler/onnx/graph/graph_importer.h"
#include "compiler/onnx/graph/short_extents.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

enum class PadMode : uint8_t { Constant, Reflect, Edge, Wrap };

/// The extent that the parts which aren't empty have on the axis `other`. Empty where stating it
/// would hide which sizes are equal, on which the choice of a product's kernel depends.
std::optional<Dim> commonExtent(const OnnxNode& node, const Values& parts, int axis, int other) {
  constexpr size_t kMaxChoices = 8;
  for (const Value part : parts) {
    if (part.dim(other).isConstant()) return part.dim(other);
  }
  const auto isLikeLast = [&](Value part) { return part.dim(other) == parts.back().dim(other); };
  if (parts.size() > kMaxChoices || std::ranges::all_of(parts, isLikeLast) ||
      node.call().importer.leadsToHeavyWork(node.call())) {
    return {};
  }
  Dim extent = parts.back().dim(other);
  for (const Value part : parts) {
    if (isEqual(part.dim(axis), 0) == 0) return part.dim(other);
    extent = select(isEqual(part.dim(axis), 0), extent, part.dim(other));
  }
  return extent;
}

/// As in ONNX Runtime and PyTorch, a part that adds nothing need not fit the others.
Value importConcat(const OnnxNode& node, Builder& b) {
  Values parts = node.inputs();
  const auto full = std::ranges::find_if(parts, [](Value part) { return part.count() != 0; });
  if (full == parts.end()) return concatMany(b, parts, node.axis("axis"));
  const Type type = full->type();
  const int axis = node.axis("axis", {}, type.rank());
  std::erase_if(parts, [&](Value part) {
    return part.element() == type.element && part.count() == 0 &&
           (part.rank() != type.rank() || part.dim(axis) == 0);
  });
  if (std::ranges::any_of(parts, [&](Value part) { return part.rank() != type.rank(); })) {
    return concat(b, parts, axis);
  }
  for (int other = 0; other < type.rank(); ++other) {
    const auto extent = other != axis ? commonExtent(node, parts, axis, other) : std::nullopt;
    if (!extent) continue;
    for (Value& part : parts) {
      Shape shape = part.shape();
      if (shape[other] == *extent || shape[other].isConstant()) continue;
      b.require(either(isEqual(shape[axis], 0), isEqual(shape[other], *extent)),
                "the extents of joined tensors differ: {} and {}", {shape[other], *extent});
      shape[other] = *extent;
      part = reshape(b, part, shape);
    }
  }
  return concatMany(b, parts, axis);
}

Value importTile(const OnnxNode& node, Builder& b) {
  Value x = node.input(0);
  const Dim count = node.input(1).count();
  b.require(isEqual(count, x.rank()), "it has {} repeats for rank {}", {count, x.rank()});
  const Shape repeats = readDims(b, reshape(b, node.input(1), {x.rank()}));
  // Axes of extent 1 are only broadcast, which copies nothing, so they come last.
  Shape result = x.shape();
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    const Dim times = asExtent(b, repeats[axis]);
    result[axis] = result[axis] * times;
    if (times == 1 || x.dim(axis) == 1) continue;
    Shape shape = x.shape();
    shape[axis] = result[axis];
    Shape repeated = x.shape();
    repeated.insert(repeated.begin() + axis, times);
    x = reshape(b, broadcastTo(b, unsqueeze(b, x, axis), repeated), shape);
  }
  return broadcastTo(b, x, result);
}

Shape positiveParts(Shape pads) {
  for (Dim& size : pads) size = maxOf(size, 0);
  return pads;
}

/// Applies the negative pads.
Value crop(Builder& b, Value x, const Shape& before, const Shape& after) {
  Slice slice{Shape(x.rank(), 0), Shape(x.rank(), 1), x.shape()};
  for (int axis = 0; axis < x.rank(); ++axis) {
    slice.starts[axis] = maxOf(before[axis], 0) - before[axis];
    const Dim removed = slice.starts[axis] + maxOf(after[axis], 0) - after[axis];
    if (removed == 0) continue;
    b.require(isAtMost(removed, x.dim(axis)), "negative pads take {} from an axis of extent {}",
              {removed, x.dim(axis)});
    slice.shape[axis] = asExtent(b, x.dim(axis) - removed);
  }
  return b.add(slice, {x});
}

Value padWithConstant(Builder& b, Value x, Value fill, const Shape& before, const Shape& after) {
  return crop(b, pad(b, x, fill, positiveParts(before), positiveParts(after)), before, after);
}

Value padAxisFromItself(Builder& b, Value x, int axis, Dim before, Dim after, PadMode mode) {
  const Dim extent = x.dim(axis);
  b.require(either(isLess(0, extent), isEqual(before + after, 0)),
            "axis {} is empty, so it has nothing to pad with", {axis});
  const Value offsets = subtract(b, iota(b, before + extent + after), dimScalar(b, before));
  if (mode == PadMode::Edge) {
    const Value inside = minimum(b, maximum(b, offsets, dimScalar(b, 0)), dimScalar(b, extent - 1));
    return gather(b, x, inside, axis);
  }
  const Value period = dimScalar(b, maxOf(mode == PadMode::Wrap ? extent : extent * 2 - 2, 1));
  const Value phase = applyFunction(b, Function::Modulo, {offsets, period});
  if (mode == PadMode::Wrap) return gather(b, x, phase, axis);
  return gather(b, x, minimum(b, phase, subtract(b, period, phase)), axis);
}

Value importPad(const OnnxNode& node, Builder& b) {
  Value x = node.input(0);
  const auto mode = node.choice<PadMode>("mode", {{"constant", PadMode::Constant},
                                                  {"reflect", PadMode::Reflect},
                                                  {"edge", PadMode::Edge},
                                                  {"wrap", PadMode::Wrap}});
  const bool hasAxes = node.opset() >= 18 && node.hasInput(3);
  const Shape axes =
      hasAxes ? normalizeAxisDims(b, inputDims(node, b, 3), x.rank()) : leadingAxes(x.rank());
  Shape pads = attributeOrInputDims(node, b, "pads", 1, 11).value_or(Shape());
  if (pads.size() != 2 * axes.size()) fail("it has {} pads for {} axes", pads.size(), axes.size());
  for (Dim& size : pads) {
    if (size.isConstant() || isReadAtRunTime(size)) {
      b.require(both(isAtMost(-kMaxExtent, size), isAtMost(size, kMaxExtent)),
                "the pad {} is over the limit of 2^40", {size});
      size = clamp(size, -kMaxExtent, kMaxExtent);
    }
  }
  const auto middle = pads.begin() + std::ssize(axes);
  const Shape before = spreadOverAxes(axes, {pads.begin(), middle}, x.rank(), 0);
  const Shape after = spreadOverAxes(axes, {middle, pads.end()}, x.rank(), 0);

  if (mode == PadMode::Constant) {
    // Some exporters give an empty tensor for no value.
    const bool hasFill = node.opset() >= 11 && node.hasInput(2) && node.input(2).count() != 0;
    const double fallback = node.opset() < 11 ? node.real("value", 0) : 0;
    const Value fill = hasFill ? scalarInput(node, b, 2) : scalarLike(b, fallback, x);
    return padWithConstant(b, x, fill, before, after);
  }
  x = crop(b, x, before, after);
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    const Dim front = maxOf(before[axis], 0);
    const Dim back = maxOf(after[axis], 0);
    if (front != 0 || back != 0) x = padAxisFromItself(b, x, axis, front, back, mode);
  }
  return x;
}

Value importCenterCropPad(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const Shape sizes = inputDims(node, b, 1);
  const std::vector<int> axes = node.has("axes") ? normalizeAxes(node.integers("axes"), x.rank())
                                                 : identityPermutation(x.rank());
  if (sizes.size() != axes.size()) fail("it has {} sizes for {} axes", sizes.size(), axes.size());
  Slice kept{Shape(x.rank(), 0), Shape(x.rank(), 1), x.shape()};
  Shape before(x.rank(), 0);
  Shape after(x.rank(), 0);
  for (size_t entry = 0; entry < axes.size(); ++entry) {
    const int axis = axes[entry];
    const Dim size = asExtent(b, sizes[entry]);
    kept.shape[axis] = minOf(size, x.dim(axis));
    kept.starts[axis] = floorDivide(x.dim(axis) - kept.shape[axis], 2);
    before[axis] = floorDivide(size - kept.shape[axis], 2);
    after[axis] = size - kept.shape[axis] - before[axis];
  }
  return pad(b, b.add(kept, {x}), scalarLike(b, 0, x), before, after);
}

}  // namespace

OperatorTable assemblyOperators() {
  return {
      {kOnnxDomain, "CenterCropPad", importCenterCropPad},
      {kOnnxDomain, "Concat", importConcat},
      {kOnnxDomain, "Pad", importPad},
      {kOnnxDomain, "Tile", importTile},
  };
}

}  // namespace rlx::compiler
