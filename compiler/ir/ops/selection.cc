#include "compiler/ir/ops/selection.h"

#include <algorithm>

#include "compiler/error.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/tabular/strings.h"

namespace rlx::compiler {
namespace {

Dim newLength(Builder& b, Dim bound) {
  return b.newSymbol({0, std::min(bound.range().upper, kMaxExtent)});
}

void requireRank(Value value, int rank, std::string_view role) {
  if (value.rank() != rank) fail("the {} must have rank {}: {}", role, rank, value.type().text());
}

}  // namespace

Types NonZero::infer(TypeRule& rule) const {
  const Value x = rule.operand(0);
  TypeRule::requireElement(x, ElementType::Bool);
  if (x.rank() == 0) fail("a scalar has no coordinates");
  return {{ElementType::Int64, {x.rank(), length}}};
}

void SuppressNonMaxima::fields(Fields& field) const {
  field("limit", limit);
  field("centered", isCentered);
  field("length", length);
}

Types SuppressNonMaxima::infer(TypeRule& rule) const {
  const Value boxes = rule.operand(0);
  const Value scores = rule.operand(1);
  requireRank(boxes, 3, "boxes");
  requireRank(scores, 3, "scores");
  requireRank(rule.operand(2), 0, "overlap threshold");
  if (const Value least = rule.optionalOperand(3)) requireRank(least, 0, "score threshold");
  for (const Value operand : rule.operands()) {
    if (operand) TypeRule::requireElement(operand, ElementType::Float32);
  }
  rule.require(isEqual(boxes.dim(2), 4), "a box has 4 numbers, not {}", {boxes.dim(2)});
  rule.unify(boxes.dim(0), scores.dim(0), "the batch extents of boxes and scores");
  rule.unify(boxes.dim(1), scores.dim(2), "the numbers of boxes and scores");
  return {{ElementType::Int64, {length, 3}}};
}

void UniqueRows::fields(Fields& field) const {
  field("sorted", isSorted);
  field("length", length);
}

Types UniqueRows::infer(TypeRule& rule) const {
  const Value x = rule.operand(0);
  requireRank(x, 2, "rows");
  TypeRule::requireElement(x, computeTypeOf(x.element()));
  const Type ofGroups{ElementType::Int64, {length}};
  return {ofGroups, {ElementType::Int64, {x.dim(0)}}, ofGroups};
}

Value nonZero(Builder& b, Value x) {
  return b.add(NonZero{newLength(b, x.count())}, {cast(b, x, ElementType::Bool)});
}

Value suppressNonMaxima(Builder& b, const Values& inputs, Dim limit, bool isCentered) {
  const Value scores = inputs[1];
  requireRank(scores, 3, "scores");
  const Dim kept = clamp(limit, 0, scores.dim(2));
  const Dim length = newLength(b, scores.dim(0) * scores.dim(1) * kept);
  return b.add(SuppressNonMaxima{kept, isCentered, length}, inputs);
}

Values uniqueRows(Builder& b, Value x, bool isSorted) {
  return b.addNode(UniqueRows{isSorted, newLength(b, x.dim(0))},
                   {isString(x) ? rankStrings(b, x) : cast(b, x, computeTypeOf(x.element()))});
}

}  // namespace rlx::compiler
