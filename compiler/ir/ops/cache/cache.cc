#include "compiler/ir/ops/cache/cache.h"

#include "compiler/error.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

/// The store as a matrix, each of whose lines is one position of one head.
Value asLines(Builder& b, Value store, int axis) {
  const std::span shape(store.shape());
  return reshape(b, store, {product(shape.first(axis + 1)), product(shape.subspan(axis + 1))});
}

/// int64 [rows, heads, count]: the lines of `count` positions from `start` on.
Value linesAt(Builder& b, Value store, int axis, Value slots, Dim start, Dim count) {
  const Dim heads = product(std::span(store.shape()).subspan(1, axis - 1));
  const Value slot = unsqueeze(b, slotsAt(b, slots, start, count), 1);
  const Value head =
      add(b, multiply(b, slot, dimScalar(b, heads)), unsqueeze(b, iota(b, heads), 1));
  return add(b, multiply(b, head, dimScalar(b, store.dim(axis))),
             add(b, iota(b, count), dimScalar(b, start)));
}

}  // namespace

void OpenCache::fields(Fields& field) const {
  for (const Type& type : types) {
    field("element", type.element);
    field("shape", type.shape);
  }
  field("axes", positionAxes);
  field("kept_positions", keptPositions);
  field("kept_rows", keptRows);
}

void CachePart::fields(Fields& field) const {
  field("axis", axis);
  field("rows", rows);
  field("length", length);
  field("element", element);
}

Types CachePart::infer(TypeRule& rule) const {
  Shape shape = rule.operand(0).shape();
  const Value slots = rule.optionalOperand(1);
  if (axis < 1 || axis >= std::ssize(shape) ||
      (slots &&
       (slots.element() != ElementType::Int64 || slots.rank() != 2 || slots.dim(0) != rows))) {
    fail("a part of a cache is malformed");
  }
  shape[0] = rows;
  shape[axis] = length;
  return {{element, shape}};
}

Value cachePart(Builder& b, const CachePart& op, Value store, Value slots) {
  return b.add(op, slots ? Values{store, slots} : Values{store});
}

Value extendCachePart(Builder& b, Value part, Value more) {
  CachePart op = *producedBy<CachePart>(part);
  Value store = part.producer()->operand(0);
  const Value slots = part.producer()->operand(1);
  const Dim count = more.dim(op.axis);
  Shape shape = part.shape();
  shape[op.axis] = count;
  more = reshape(b, cast(b, more, store.element()), shape);
  if (slots) {
    const Value lines = asLines(b, store, op.axis);
    const Value places = linesAt(b, store, op.axis, slots, op.length, count);
    const Value updates = reshape(b, more, {op.rows, places.dim(1), count, lines.dim(1)});
    store =
        reshape(b, scatterTuples(b, lines, unsqueeze(b, places, 3), updates, ScatterMode::Replace),
                store.shape());
  } else {
    Shape starts(store.rank(), 0);
    starts[op.axis] = op.length;
    store = updateSlice(b, store, more, starts);
  }
  op.length = op.length + count;
  return cachePart(b, op, store, slots);
}

Value spellOutCachePart(Builder& b, const CachePart& op, const Values& operands) {
  const Value store = operands[0];
  if (operands.size() == 1) {
    return cast(b, sliceAxis(b, sliceAxis(b, store, 0, 0, op.rows), op.axis, 0, op.length),
                op.element);
  }
  Shape shape = store.shape();
  shape[0] = op.rows;
  shape[op.axis] = op.length;
  const Value places = linesAt(b, store, op.axis, operands[1], 0, op.length);
  return cast(b, reshape(b, gather(b, asLines(b, store, op.axis), places, 0), shape), op.element);
}

Value slotsAt(Builder& b, Value slots, Dim start, Dim count) {
  return slots.dim(1) == 1 ? slots : sliceAxis(b, slots, 1, start, count);
}

}  // namespace rlx::compiler
