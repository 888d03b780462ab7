#include "compiler/onnx/graph/sequence.h"

#include <algorithm>
#include <utility>

#include "compiler/error.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/graph/short_extents.h"

namespace rlx::compiler {
namespace {

void requireWhole(const Sequence& sequence) {
  if (const auto* end = std::get_if<AppendedSequence>(&sequence)) {
    throw WholeSequenceNeeded(end->guess);
  }
}

void requireSameElement(const Sequence& sequence, Value tensor) {
  if (tensor.element() != elementOf(sequence)) {
    fail("a sequence of {} can't take {}", nameOf(elementOf(sequence)), tensor.type().text());
  }
}

void requireSameRank(int64_t rank, int64_t other) {
  if (rank == other) return;
  fail(
      "a sequence whose length or order is known only at run time must hold tensors of one rank, "
      "not {} and {}",
      rank, other);
}

Value tableRow(Builder& b, Dim start, Shape shape, int rank) {
  shape.resize(rank, -1);
  shape.insert(shape.begin(), start);
  const int64_t width = std::ssize(shape);
  return dimValues(b, std::move(shape), {1, width});
}

Value flat(Builder& b, Value tensor) {
  return reshape(b, tensor, {tensor.count()});
}

/// The table with `distance` added to each start.
Value shiftedTable(Builder& b, Value table, Value distance) {
  const Value starts = add(b, sliceAxis(b, table, 1, 0, 1), distance);
  return concat(b, {starts, sliceAxis(b, table, 1, 1, table.dim(1) - 1)}, 1);
}

PackedSequence packList(Builder& b, const ListSequence& list, int rank) {
  Values parts = {constant(b, Tensor::allocate(list.element, {0}))};
  Values rows = {constant(b, Tensor::allocate(ElementType::Int64, {0, 1 + rank}))};
  Dim start = 0;
  for (const Value tensor : list.tensors) {
    parts.push_back(flat(b, tensor));
    rows.push_back(tableRow(b, start, tensor.shape(), rank));
    start = start + tensor.count();
  }
  return {concat(b, parts, 0), concat(b, rows, 0)};
}

PackedSequence packRows(Builder& b, Value rows, int rank) {
  const Shape shape(rows.shape().begin() + 1, rows.shape().end());
  const Value table = broadcastTo(b, tableRow(b, 0, shape, rank), {rows.dim(0), 1 + rank});
  const Value starts = multiply(b, iota(b, rows.dim(0)), dimScalar(b, product(shape)));
  return {flat(b, rows), shiftedTable(b, table, unsqueeze(b, starts, 1))};
}

Value rowsFrom(Builder& b, Value table, Dim start) {
  return sliceAxis(b, table, 0, start, table.dim(0) - start);
}

bool haveOneShape(const Values& tensors) {
  return std::ranges::all_of(tensors, [&](Value one) { return one.type() == tensors[0].type(); });
}

/// The parts are joined flat, with their axis in front, so that a loop can append them in place.
Value concatenatedParts(Builder& b, const PackedSequence& whole, int axis, bool isNewAxis) {
  const auto partAt = [&](Dim position) {
    const Value tensor = tensorAt(b, whole, position);
    return isNewAxis ? unsqueeze(b, tensor, 0) : moveAxis(b, tensor, axis, 0);
  };
  const Value first = partAt(0);
  const auto joinNext = [&](Value trip, const Values& carries, const Values& /*rows*/) {
    const Value part = partAt(readDims(b, trip).front() + 1);
    for (int other = 1; other < part.rank(); ++other) {
      b.require(isEqual(first.dim(other), part.dim(other)),
                "the extents of joined tensors differ: {} and {}",
                {first.dim(other), part.dim(other)});
    }
    return Values{concat(b, {carries[0], flat(b, part)}, 0),
                  add(b, carries[1], dimScalar(b, part.dim(0)))};
  };
  const Values all = buildLoop(
      b,
      {.maxTrips = whole.table.dim(0) - 1, .carries = {flat(b, first), dimScalar(b, first.dim(0))}},
      joinNext);
  Shape shape = first.shape();
  shape.front() = clamp(readDims(b, all[1]).front(), 0, kMaxExtent);
  return moveAxis(b, reshape(b, all[0], shape), 0, axis);
}

}  // namespace

ElementType elementOf(const Sequence& sequence) {
  if (const auto* list = std::get_if<ListSequence>(&sequence)) return list->element;
  if (const auto* stacked = std::get_if<StackedSequence>(&sequence)) return stacked->rows.element();
  if (const auto* end = std::get_if<AppendedSequence>(&sequence)) return end->tail.element;
  return std::get<PackedSequence>(sequence).elements.element();
}

Dim lengthOf(const Sequence& sequence) {
  requireWhole(sequence);
  if (const auto* list = std::get_if<ListSequence>(&sequence)) return std::ssize(list->tensors);
  if (const auto* stacked = std::get_if<StackedSequence>(&sequence)) return stacked->rows.dim(0);
  return std::get<PackedSequence>(sequence).table.dim(0);
}

int rankOf(const Sequence& sequence) {
  requireWhole(sequence);
  if (const auto* stacked = std::get_if<StackedSequence>(&sequence))
    return stacked->rows.rank() - 1;
  if (const auto* whole = std::get_if<PackedSequence>(&sequence)) {
    return static_cast<int>(whole->table.dim(1).constant()) - 1;
  }
  const Values& tensors = std::get<ListSequence>(sequence).tensors;
  if (tensors.empty()) fail("the sequence is empty");
  return tensors.front().rank();
}

int highestRankOf(const Sequence& sequence) {
  const auto* list = std::get_if<ListSequence>(&sequence);
  if (list == nullptr) return rankOf(sequence);
  return list->tensors.empty() ? 0 : std::ranges::max(list->tensors, {}, &Value::rank).rank();
}

PackedSequence packed(Builder& b, const Sequence& sequence, int rank) {
  const int own = highestRankOf(sequence);
  if (own > rank) requireSameRank(rank, own);
  if (const auto* list = std::get_if<ListSequence>(&sequence)) return packList(b, *list, rank);
  if (const auto* stacked = std::get_if<StackedSequence>(&sequence))
    return packRows(b, stacked->rows, rank);
  const auto& [elements, table] = std::get<PackedSequence>(sequence);
  return {elements, pad(b, table, dimScalar(b, -1), {0, 0}, {0, rank - own})};
}

Value stack(Builder& b, const Values& tensors, int axis) {
  Values rows;
  for (const Value tensor : tensors) rows.push_back(unsqueeze(b, tensor, axis));
  return concat(b, rows, axis);
}

Value tensorAt(Builder& b, const Sequence& sequence, Dim position) {
  if (const auto* list = std::get_if<ListSequence>(&sequence)) {
    if (list->tensors.empty()) fail("the sequence is empty");
    if (position.isConstant()) return list->tensors.at(position.constant());
    if (haveOneShape(list->tensors)) {
      return tensorAt(b, StackedSequence{stack(b, list->tensors, 0)}, position);
    }
    for (const Value tensor : list->tensors) requireSameRank(rankOf(sequence), tensor.rank());
  }
  if (const auto* stacked = std::get_if<StackedSequence>(&sequence)) {
    return squeeze(b, sliceAxis(b, stacked->rows, 0, position, 1), 0);
  }
  const PackedSequence whole = packed(b, sequence, rankOf(sequence));
  if (rankOf(whole) == kUndeclaredRank) {
    fail(
        "the model doesn't say what rank the tensors of its sequence have\n"
        "  give their shape, as in --shape INPUT=NxM");
  }
  Shape row = readDims(b, sliceAxis(b, whole.table, 0, position, 1));
  Dim isWhole = 1;
  for (const Dim entry : row) isWhole = both(isWhole, isAtMost(0, entry));
  b.require(isWhole, "tensor {} of the sequence must have rank {}", {position, rankOf(whole)});
  for (Dim& entry : row) entry = clamp(entry, 0, kMaxExtent);
  const Shape shape(row.begin() + 1, row.end());
  const Dim end = row.front() + product(shape);
  b.require(isAtMost(end, whole.elements.dim(0)),
            "tensor {} of the sequence ends at element {}, but there are only {}",
            {position, end, whole.elements.dim(0)});
  return reshape(b, sliceAxis(b, whole.elements, 0, row.front(), product(shape)), shape);
}

Sequence inserted(Builder& b, const Sequence& sequence, Dim position, Value tensor) {
  requireSameElement(sequence, tensor);
  if (const auto* list = std::get_if<ListSequence>(&sequence); list && position.isConstant()) {
    ListSequence longer = *list;
    longer.tensors.insert(longer.tensors.begin() + position.constant(), tensor);
    return longer;
  }
  const int rank = std::max(tensor.rank(), highestRankOf(sequence));
  const auto [elements, table] = packed(b, sequence, rank);
  const Values rows = {sliceAxis(b, table, 0, 0, position),
                       tableRow(b, elements.dim(0), tensor.shape(), rank),
                       rowsFrom(b, table, position)};
  return PackedSequence{concat(b, {elements, flat(b, tensor)}, 0), concat(b, rows, 0)};
}

Sequence erased(Builder& b, const Sequence& sequence, Dim position) {
  if (const auto* list = std::get_if<ListSequence>(&sequence); list && position.isConstant()) {
    ListSequence shorter = *list;
    shorter.tensors.erase(shorter.tensors.begin() + position.constant());
    return shorter;
  }
  const auto [elements, table] = packed(b, sequence, highestRankOf(sequence));
  const Values rows = {sliceAxis(b, table, 0, 0, position), rowsFrom(b, table, position + 1)};
  return PackedSequence{elements, concat(b, rows, 0)};
}

Sequence appended(Builder& b, const Sequence& sequence, Value tensor) {
  const auto* end = std::get_if<AppendedSequence>(&sequence);
  if (end == nullptr) return inserted(b, sequence, lengthOf(sequence), tensor);
  requireSameElement(sequence, tensor);
  AppendedSequence longer = *end;
  longer.tail.tensors.push_back(tensor);
  return longer;
}

Sequence joined(Builder& b, const Sequence& front, const StackedSequence& back) {
  if (lengthOf(front) == 0) return back;
  const int rank = std::max(highestRankOf(front), rankOf(back));
  const PackedSequence first = packed(b, front, rank);
  const PackedSequence second = packRows(b, back.rows, rank);
  const Value later = shiftedTable(b, second.table, dimScalar(b, first.elements.dim(0)));
  return PackedSequence{concat(b, {first.elements, second.elements}, 0),
                        concat(b, {first.table, later}, 0)};
}

Value concatenated(Builder& b, const Sequence& sequence, int axis, bool isNewAxis) {
  const Dim length = lengthOf(sequence);
  if (const auto* list = std::get_if<ListSequence>(&sequence)) {
    return isNewAxis ? stack(b, list->tensors, axis) : concatMany(b, list->tensors, axis);
  }
  if (const auto* stacked = std::get_if<StackedSequence>(&sequence)) {
    const Value moved = moveAxis(b, stacked->rows, 0, axis);
    if (isNewAxis) return moved;
    Shape shape = moved.shape();
    shape[axis + 1] = shape[axis + 1] * length;
    shape.erase(shape.begin() + axis);
    return reshape(b, moved, shape);
  }
  return concatenatedParts(b, std::get<PackedSequence>(sequence), axis, isNewAxis);
}

}  // namespace rlx::compiler
