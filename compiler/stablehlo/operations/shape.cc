// Constants, and the operations that rearrange elements at places that don't depend on data.

#include "compiler/stablehlo/operations/shape.h"

#include <algorithm>
#include <cstdlib>
#include <string>

#include "compiler/compose/elements.h"
#include "compiler/compose/padding.h"
#include "compiler/compose/sizes.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/dynamic/dynamic_slices.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/stablehlo/registry.h"

namespace rlx::compiler::stablehlo {
namespace {

Array importConstant(const Call& call, Builder& b) {
  const Attribute& value = call.attribute("value");
  if (!value.dense) fail("its value must be dense<...> or dense_resource<...>");
  const Value stored = constant(b, value.dense->tensor);
  return value.dense->type.isComplex ? deinterleaved(b, stored) : stored;
}

Array importUninitialized(const Call& call, Builder& b) {
  return zeros(b, call.resultType(), call.resultShape());
}

Array counting(const Call& call, Builder& b, const Shape& shape) {
  const TensorType& type = call.resultType();
  const Value counts = countAlong(b, shape, call.axis("iota_dimension", type.rank()), type.element);
  return converted(b, counts, type.element, type.isComplex);
}

Array importIota(const Call& call, Builder& b) {
  return counting(call, b, call.resultShape());
}

Array importDynamicIota(const Call& call, Builder& b) {
  return counting(call, b, call.extents(0, call.resultType().rank()));
}

/// A broadcast stays the last step, where elementwise primitives see through it.
Array reshapedTo(Builder& b, const Array& x, const Shape& shape) {
  return eachPart(x, [&](Value part) {
    const Value distinct = distinctPart(b, part);
    if (distinct == part || part.count() != product(shape)) return reshape(b, part, shape);
    Shape strides = denseStrides(distinct.shape());
    for (int axis = 0; axis < part.rank(); ++axis) {
      if (distinct.dim(axis) == 1) strides[axis] = 0;
      // An extent that may be 1 at run time may repeat then.
      if (distinct.dim(axis) != 1 && distinct.dim(axis) != part.dim(axis))
        return reshape(b, part, shape);
    }
    const std::optional<Shape> seen = reshapedStrides(part.shape(), strides, shape);
    Shape kept = shape;
    for (size_t axis = 0; seen && axis < kept.size(); ++axis) {
      if ((*seen)[axis] == 0) kept[axis] = 1;
    }
    if (!seen || product(kept) != distinct.count()) return reshape(b, part, shape);
    return broadcastTo(b, reshape(b, distinct, kept), shape);
  });
}

Array importReshape(const Call& call, Builder& b) {
  return reshapedTo(b, call.operand(0), call.resultShape());
}

Array importDynamicReshape(const Call& call, Builder& b) {
  return reshapedTo(b, call.operand(0), call.extents(1, call.resultType().rank()));
}

Array broadcastAlong(Builder& b, const Array& x, const std::vector<int>& axes, const Shape& shape) {
  return eachPart(x, [&](Value part) {
    const auto rank = static_cast<int>(shape.size());
    const Value placed = placeAxes(b, distinctPart(b, part), axes, rank);
    for (int axis = 0; axis < part.rank(); ++axis) {
      const Dim extent = shape[axes[axis]];
      b.require(either(isEqual(part.dim(axis), 1), isEqual(part.dim(axis), extent)),
                "an extent of {} can't be broadcast to {}", {part.dim(axis), extent});
    }
    return broadcastTo(b, placed, shape);
  });
}

Array importBroadcastInDim(const Call& call, Builder& b) {
  const int rank = call.resultType().rank();
  return broadcastAlong(b, call.operand(0), call.axes("broadcast_dimensions", rank),
                        call.operandCount() > 1 ? call.extents(1, rank) : call.resultShape());
}

Array importBroadcast(const Call& call, Builder& b) {
  const Array& x = call.operand(0);
  Shape shape = shapeOf(call.integers("broadcast_sizes"));
  const auto added = static_cast<int>(shape.size());
  shape.insert(shape.end(), x.shape().begin(), x.shape().end());
  return broadcastAlong(b, x, axisRange(added, added + x.rank()), shape);
}

Array importTranspose(const Call& call, Builder& b) {
  const Array& x = call.operand(0);
  const Permutation permutation = call.axes("permutation", x.rank());
  if (std::ssize(permutation) != x.rank()) fail("its permutation must list every axis");
  return eachPart(x, [&](Value part) {
    return broadcastTo(b, permuted(b, distinctPart(b, part), permutation),
                       permute(part.shape(), permutation));
  });
}

Array importReverse(const Call& call, Builder& b) {
  const std::vector<int> axes = call.axes("dimensions", call.operand(0).rank());
  return eachPart(call.operand(0), [&](Value part) { return reversed(b, part, axes); });
}

Array sliced(Builder& b, const Array& x, const Shape& starts, const Shape& limits,
             const Shape& strides) {
  Slice slice{starts, strides};
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim start = starts[axis];
    const Dim limit = limits[axis];
    b.require(both(both(isAtMost(0, start), isAtMost(start, limit)), isAtMost(limit, x.dim(axis))),
              "the range {}:{} doesn't fit an axis of extent {}", {start, limit, x.dim(axis)});
    b.require(isLess(0, strides[axis]), "the stride {} is not positive", {strides[axis]});
    slice.shape.push_back(asExtent(b, ceilDivide(limit - start, strides[axis])));
  }
  return eachPart(x, [&](Value part) { return b.add(slice, {part}); });
}

Array importSlice(const Call& call, Builder& b) {
  const int rank = call.operand(0).rank();
  return sliced(b, call.operand(0), shapeOf(call.integers("start_indices", rank, -1, 0)),
                shapeOf(call.integers("limit_indices", rank, -1, 0)),
                shapeOf(call.integers("strides", rank, 1, 1)));
}

/// A block whose place is data, and whose shape is not.
struct ClampedBlock {
  Value starts;  ///< Before they were clamped.
  Shape shape;
};

/// JAX writes a dynamic_slice of symbolic size as the range from s = clamp(0, starts, extents -
/// sizes) to s + sizes. Reading s as Dims would make every later size depend on it.
std::optional<ClampedBlock> clampedBlockOf(const Call& call, Builder& b) {
  const Shape& extents = call.operand(0).shape();
  const Shape vector = {std::ssize(extents)};
  const Node* limits = appliedBy(call.real(2), Function::Add);
  const Node* lowered = appliedBy(call.real(1), Function::Min);
  const Node* raised = lowered != nullptr ? appliedBy(lowered->operand(0), Function::Max) : nullptr;
  if (limits == nullptr || raised == nullptr || limits->operand(0) != call.real(1) ||
      call.real(2).shape() != vector || raised->operand(0).shape() != vector ||
      !isSignedInteger(call.real(1).element()) ||
      knownDims(broadcastTo(b, raised->operand(1), vector)) != Shape(extents.size(), 0) ||
      knownDims(call.real(3)) != Shape(extents.size(), 1)) {
    return {};
  }
  const std::optional<Shape> sizes = knownDims(broadcastTo(b, limits->operand(1), vector));
  const std::optional<Shape> lasts = knownDims(broadcastTo(b, lowered->operand(1), vector));
  if (!sizes || !lasts) return {};
  ClampedBlock block{raised->operand(0)};
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if ((*lasts)[axis] + (*sizes)[axis] != extents[axis]) return {};
    block.shape.push_back(asExtent(b, (*sizes)[axis]));
  }
  return block;
}

Array importRealDynamicSlice(const Call& call, Builder& b) {
  if (const std::optional<ClampedBlock> block = clampedBlockOf(call, b)) {
    const Values starts = elementsOf(b, block->starts);
    return eachPart(call.operand(0),
                    [&](Value x) { return dynamicSlice(b, x, starts, block->shape); });
  }
  const int rank = call.operand(0).rank();
  const Shape starts = call.dims(1, rank);
  const Shape limits = call.dims(2, rank);
  return sliced(b, call.operand(0), starts, limits, call.dims(3, rank));
}

Array importConcatenate(const Call& call, Builder& b) {
  const Array& first = call.operand(0);
  const int axis = call.axis("dimension", first.rank());
  Values reals;
  Values imaginaries;
  for (const Array& operand : call.operands()) {
    if (operand.isComplex() != first.isComplex()) fail("only some of its operands are complex");
    reals.push_back(operand.real);
    imaginaries.push_back(operand.imaginary);
  }
  const Value real = concat(b, reals, axis);
  return {real, first.isComplex() ? concat(b, imaginaries, axis) : Value()};
}

Array paddedWith(const Call& call, Builder& b, const Shape& before, const Shape& after,
                 const Extents& interior) {
  return eachPart(call.operand(0), call.operand(1), [&](Value part, Value fill) {
    return padded(b, part, asScalar(b, fill, "its padding value"), before, after, interior);
  });
}

Array importPad(const Call& call, Builder& b) {
  const int rank = call.operand(0).rank();
  return paddedWith(call, b, shapeOf(call.integers("edge_padding_low", rank, 0, -kMaxExtent)),
                    shapeOf(call.integers("edge_padding_high", rank, 0, -kMaxExtent)),
                    call.integers("interior_padding", rank, 0, 0));
}

Array importDynamicPad(const Call& call, Builder& b) {
  const int rank = call.operand(0).rank();
  const Shape before = call.dims(2, rank);
  const Shape after = call.dims(3, rank);
  return paddedWith(call, b, before, after, fixedSizes(call.dims(4, rank), 0, "interior padding"));
}

Array importGetDimensionSize(const Call& call, Builder& b) {
  const Array& x = call.operand(0);
  const Dim extent = x.dim(call.axis("dimension", x.rank()));
  b.require(isAtMost(extent, INT32_MAX), "the size {} doesn't fit int32", {extent});
  return dimValues(b, {extent}, {}, ElementType::Int32);
}

Array importSetDimensionSize(const Call& call, Builder& b) {
  const Array& x = call.operand(0);
  Shape limits = x.shape();
  limits[call.axis("dimension", x.rank())] = call.extents(1, 1).front();
  return sliced(b, x, Shape(x.rank(), 0), limits, Shape(x.rank(), 1));
}

/// Its message has {0}, {1} and so on for the operands after the condition.
Arrays importShapeAssertion(const Call& call, Builder& b) {
  TypeRule::requireElement(call.real(0), ElementType::Bool);
  const Dim holds = readDims(b, asScalar(b, call.real(0), "its condition")).front();
  std::string_view rest = call.word("error_message", "a shape assertion failed");
  rest = rest.substr(0, rest.find(" Using the following polymorphic shapes"));
  std::string message;
  Shape arguments;
  for (size_t index = 0; index < rest.size(); ++index) {
    if (rest[index] != '{' && rest[index] != '}') {
      message += rest[index];
    } else if (const size_t end = rest.substr(index, 4).find('}'); end > 1 && end < 4) {
      const size_t number = std::strtoul(rest.data() + index + 1, nullptr, 10);
      arguments.push_back(call.dims(number + 1, 1).front());
      message += "{}";
      index += end;
    }
  }
  b.require(holds, message, arguments);
  return {};
}

}  // namespace

Value permuted(Builder& b, Value x, const Permutation& permutation) {
  Permutation moved = permutation;
  std::erase_if(moved, [&](int axis) { return x.dim(axis) == 1; });
  if (std::ranges::is_sorted(moved)) return reshape(b, x, permute(x.shape(), permutation));
  return transpose(b, x, permutation);
}

Value placeAxes(Builder& b, Value x, const std::vector<int>& axes, int rank) {
  if (std::ssize(axes) != x.rank()) {
    fail("its broadcast_dimensions lists {} axes for {}", axes.size(), x.type().text());
  }
  Shape shape(rank, 1);
  for (int axis = 0; axis < x.rank(); ++axis) shape[axes[axis]] = x.dim(axis);
  Permutation order = identityPermutation(x.rank());
  std::ranges::sort(order, {}, [&](int axis) { return axes[axis]; });
  return reshape(b, permuted(b, x, order), shape);
}

std::vector<int> otherAxes(int rank, const std::vector<int>& first,
                           const std::vector<int>& second) {
  std::vector<int> axes = axisRange(0, rank);
  for (const int axis : joined(first, second)) {
    if (std::erase(axes, axis) == 0) fail("its dimension numbers give axis {} two roles", axis);
  }
  return axes;
}

std::vector<int> joined(std::vector<int> first, const std::vector<int>& second,
                        const std::vector<int>& third) {
  first.insert(first.end(), second.begin(), second.end());
  first.insert(first.end(), third.begin(), third.end());
  return first;
}

Value reversed(Builder& b, Value x, const std::vector<int>& axes) {
  for (const int axis : axes) {
    if (x.dim(axis) != 1) x = sliceAxis(b, x, axis, maxOf(x.dim(axis) - 1, 0), x.dim(axis), -1);
  }
  return x;
}

Value countAlong(Builder& b, const Shape& shape, int axis, ElementType element) {
  const Value counts = cast(b, iota(b, shape[axis]), element);
  return broadcastTo(b, placeAxes(b, counts, {axis}, static_cast<int>(shape.size())), shape);
}

Value padded(Builder& b, Value x, Value fill, const Shape& before, const Shape& after,
             const Extents& interior) {
  const Extents none(x.rank(), 0);
  x = applyPadding(b, x, fill, {none, none, interior});
  Pad added;
  Slice kept{.steps = Shape(x.rank(), 1)};
  for (int axis = 0; axis < x.rank(); ++axis) {
    added.before.push_back(asExtent(b, maxOf(before[axis], 0)));
    added.after.push_back(asExtent(b, maxOf(after[axis], 0)));
    kept.starts.push_back(maxOf(-before[axis], 0));
    kept.shape.push_back(asExtent(b, before[axis] + x.dim(axis) + after[axis]));
  }
  return b.add(kept, {pad(b, x, fill, added.before, added.after)});
}

Extents fixedSizes(const Shape& sizes, int64_t least, std::string_view what) {
  const std::optional<Extents> fixed = constantsOf(sizes);
  if (!fixed) fail("its {}, {}, must be constant\n  fix them with --dim", what, shapeText(sizes));
  for (const int64_t size : *fixed) {
    if (size < least || size > kMaxExtent) fail("its {} can't be {}", what, size);
  }
  return *fixed;
}

OperationTable shapeOperations() {
  return {
      {"@AllocateBuffer", importUninitialized},
      {"@shape_assertion", importShapeAssertion},
      {"chlo.constant", importConstant},
      {"stablehlo.broadcast", importBroadcast},
      {"stablehlo.broadcast_in_dim", importBroadcastInDim},
      {"stablehlo.concatenate", importConcatenate},
      {"stablehlo.constant", importConstant},
      {"stablehlo.dynamic_broadcast_in_dim", importBroadcastInDim},
      {"stablehlo.dynamic_iota", importDynamicIota},
      {"stablehlo.dynamic_pad", importDynamicPad},
      {"stablehlo.dynamic_reshape", importDynamicReshape},
      {"stablehlo.get_dimension_size", importGetDimensionSize},
      {"stablehlo.iota", importIota},
      {"stablehlo.pad", importPad},
      {"stablehlo.real_dynamic_slice", importRealDynamicSlice},
      {"stablehlo.reshape", importReshape},
      {"stablehlo.reverse", importReverse},
      {"stablehlo.set_dimension_size", importSetDimensionSize},
      {"stablehlo.slice", importSlice},
      {"stablehlo.transpose", importTranspose},
  };
}

}  // namespace rlx::compiler::stablehlo
