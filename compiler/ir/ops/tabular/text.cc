#include "compiler/ir/ops/tabular/text.h"

#include <algorithm>
#include <utility>

#include "compiler/error.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/tabular/strings.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {

using enum ElementType;

void MapText::fields(Fields& field) const {
  field("function", std::string_view(fb::EnumNameTextFunction(function)));
  if (function == fb::TextFunction::Parse) field("to", element);
  if (function == fb::TextFunction::FullMatch) field("pattern", pattern);
}

Types MapText::infer(TypeRule& rule) const {
  const Value x = rule.operand(0);
  for (const Value operand : rule.operands()) {
    if (function != fb::TextFunction::Format) TypeRule::requireElement(operand, String);
    rule.unify(x.count(), operand.count(), "the numbers of strings");
  }
  return {{element, x.shape()}};
}

void SplitText::fields(Fields& field) const {
  field("splitting", std::string_view(fb::EnumNameSplitting(splitting)));
  // With their lengths, so that no two lists read alike.
  for (const std::string& pattern : patterns)
    field("pattern", text("{}:{}", pattern.size(), pattern));
  field("max_splits", maxSplits);
  field("min_characters", minCharacters);
}

Types SplitText::infer(TypeRule& rule) const {
  const Value x = rule.operand(0);
  TypeRule::requireElement(x, String);
  return {x.type(), {Int64, x.shape()}};
}

Types TakePieces::infer(TypeRule& rule) const {
  for (const Value operand : rule.operands()) TypeRule::requireElement(operand, String);
  Type type = rule.operand(0).type();
  if (type.rank() >= kMaxRank) fail("its result would pass the limit of {} axes", kMaxRank);
  type.shape.push_back(width);
  return {type};
}

Values broadcastTogether(Builder& b, Values operands) {
  Shape shape(std::ranges::max(operands, {}, &Value::rank).rank(), 1);
  for (Value& operand : operands) {
    operand = withRank(b, operand, static_cast<int>(shape.size()));
    std::ranges::transform(shape, operand.shape(), shape.begin(), broadcastOf);
  }
  for (Value& operand : operands) operand = broadcastTo(b, operand, shape);
  return operands;
}

Value mapText(Builder& b, fb::TextFunction function, Values operands, std::string pattern) {
  using enum fb::TextFunction;
  const bool givesBool = function == Equal || function == FullMatch;
  const ElementType element = givesBool ? Bool : (function == Rank ? Int64 : String);
  return b.add(MapText{function, element, std::move(pattern)},
               broadcastTogether(b, std::move(operands)));
}

Pieces splitText(Builder& b, Value x, const SplitText& op, std::string_view filler) {
  const Values found = b.addNode(op, {x});
  const Value most = reduce(b, reshape(b, found[1], {x.count()}), Reduction::Max, {0});
  const Dim width = clamp(readDims(b, most).front(), 0, kMaxExtent);
  return {b.add(TakePieces{width}, {x, found[0], stringScalar(b, filler)}), found[1]};
}

}  // namespace rlx::compiler
