#include "compiler/onnx/graph/moving_slices.h"

#include <algorithm>
#include <utility>

#include "compiler/compose/term.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/dynamic/dynamic_slices.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

Term wide(Builder& b, Value bound) {
  return Term(b, bound).as(ElementType::Int64);
}

/// A bound as Slice takes it: counted from the front, and clamped.
Term positionOf(Term bound, Dim extent) {
  const Term end = bound.likeDim(extent);
  return clamped(choose(bound < 0, bound + end, bound), 0, end);
}

/// The int32 that `bound` was widened from, or null.
Value narrowSource(Value bound) {
  const Node* widening = appliedBy(bound, Function::Cast);
  const bool isNarrow = widening != nullptr && widening->operand(0).element() == ElementType::Int32;
  return isNarrow ? widening->operand(0) : Value();
}

}  // namespace

std::optional<Dim> MovingSlices::lengthOf(const MovingAxis& moving) {
  // An int32 end wraps only where the start lies beyond what int32 can index.
  const bool isNarrow = narrowSource(moving.start) && narrowSource(moving.end);
  const Linear start = ranges.linearOf(isNarrow ? narrowSource(moving.start) : moving.start);
  const Linear end = ranges.linearOf(isNarrow ? narrowSource(moving.end) : moving.end);
  if (start.variable != end.variable || start.scale != end.scale) return {};
  const Dim length = end.offset - start.offset;
  const bool isWrapped = length.isConstant() && length.constant() > INT32_MAX;
  return isAtMost(0, length) == 1 && !isWrapped ? std::optional(length) : std::nullopt;
}

std::optional<Dim> MovingSlices::provenLength(Value x, const MovingAxis& moving) {
  const std::optional<Dim> length = lengthOf(moving);
  const Dim extent = x.dim(moving.axis);
  if (!length || isAtMost(*length, extent) == 0 ||
      !ranges.boundsOf(moving.start).isWithin(0, extent - *length) ||
      !ranges.boundsOf(moving.end).isWithin(0, extent)) {
    return {};
  }
  return length;
}

Value MovingSlices::proven(Builder& b, Value x, const std::vector<MovingAxis>& axes) {
  Values starts(x.rank());
  Shape shape = x.shape();
  for (const MovingAxis& moving : axes) {
    const std::optional<Dim> length = provenLength(x, moving);
    if (!length) return {};
    starts[moving.axis] = moving.start;
    shape[moving.axis] = *length;
  }
  return dynamicSlice(b, x, starts, shape);
}

void MovingSlices::remember(Value sliced, Value x, std::vector<MovingAxis> axes) {
  remembered_[sliced.id()] = {x, std::move(axes)};
}

Value MovingSlices::checked(Builder& b, const Remembered& slice, const Shape& shape) {
  const Value x = slice.x;
  // A gather checks its index itself, but would have all of a strided view copied.
  const bool isGather = slice.axes.size() == 1 && shape[slice.axes.front().axis] == 1 &&
                        producedBy<Slice>(x) == nullptr;
  Values starts(x.rank());
  for (const MovingAxis& moving : slice.axes) {
    const Dim extent = x.dim(moving.axis);
    const Dim length = shape[moving.axis];
    Term start = wide(b, moving.start);
    if (provenLength(x, moving) == length) {
      starts[moving.axis] = start;
      continue;
    }
    if (lengthOf(moving) != length) {
      const Term first = positionOf(start, extent);
      const Term given = positionOf(wide(b, moving.end), extent) - first;
      start = choose(equals(given, start.likeDim(length)), first, start.likeDim(extent));
    } else if (isGather) {
      // From -1 to 0 is an empty slice, where a gather would give the last element.
      start = choose(equals(start, -1), start.likeDim(-1 - extent), start);
    } else {
      start = choose(start < start.likeDim(-length), start + start.likeDim(extent), start);
    }
    if (isGather) return reshape(b, gather(b, x, start, moving.axis), shape);
    starts[moving.axis] = checkedIndices(start, extent - length + 1);
  }
  return dynamicSlice(b, x, starts, shape);
}

Value MovingSlices::forSqueeze(Builder& b, Value sliced, const Shape& isSqueezed) {
  const auto found = remembered_.find(sliced.id());
  if (found == remembered_.end()) return sliced;
  const auto& [x, axes] = found->second;
  Shape shape = x.shape();
  for (const MovingAxis& moving : axes) {
    const std::optional<Dim> length =
        isSqueezed[moving.axis] == 1 ? std::optional<Dim>(1) : provenLength(x, moving);
    if (!length || isAtMost(*length, x.dim(moving.axis)) == 0) return sliced;
    shape[moving.axis] = *length;
  }
  return checked(b, found->second, shape);
}

Value MovingSlices::forReshape(Builder& b, Value sliced, const Shape& target) {
  const auto found = remembered_.find(sliced.id());
  // An entry of 0 or -1 would follow the slice's length.
  const auto isSize = [](Dim entry) { return isLess(0, entry) == 1; };
  if (found == remembered_.end() || !std::ranges::all_of(target, isSize)) return sliced;
  const auto& [x, axes] = found->second;
  Shape shape = x.shape();
  for (const MovingAxis& moving : axes) {
    // No axis can come out longer, so the count is right only if none comes out shorter.
    const std::optional<Dim> length = lengthOf(moving);
    if (!length || isAtMost(*length, x.dim(moving.axis)) == 0) return sliced;
    shape[moving.axis] = *length;
  }
  return product(shape) == product(target) ? checked(b, found->second, shape) : sliced;
}

}  // namespace rlx::compiler
