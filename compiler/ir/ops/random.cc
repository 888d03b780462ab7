#include "compiler/ir/ops/random.h"

#include "compiler/error.h"

namespace rlx::compiler {

void RandomStream::fields(Fields& field) const {
  field("stream", number);
  field("seed", seed);
}

void Random::fields(Fields& field) const {
  stream.fields(field);
  field("normal", normal);
  field("element", type.element);
  field("shape", type.shape);
}

Types Random::infer(TypeRule& rule) const {
  if (type.element != ElementType::Float32 && type.element != ElementType::Float64) {
    fail("random numbers are drawn as float32 or float64, not {}", nameOf(type.element));
  }
  for (const Dim extent : type.shape) {
    rule.require(isAtMost(0, extent), "the extent {} is negative", {extent});
  }
  return {type};
}

void Sample::fields(Fields& field) const {
  stream.fields(field);
  field("draws", draws);
}

Types Sample::infer(TypeRule& rule) const {
  const Value logits = rule.operand(0);
  if (!isFloat(logits.element()) || logits.rank() == 0) {
    fail("the logits must be floating-point, with at least one axis, not {}", logits.type().text());
  }
  using enum ElementType;
  const Shape rows = {logits.dim(0)};
  Types options = {{Float32, {}}, {Int64, {}}, {Float32, {}}};
  if (rule.operands().size() > kUsualOperands && logits.rank() == 2) {
    options.front().shape = rows;
    options.insert(options.end(), {{Float32, {}}, {Int64, rows}, {Int64, rows}, {Int64, {}}});
  }
  for (size_t index = 0; index < options.size(); ++index) {
    const Value option = rule.operand(1 + index);
    TypeRule::requireElement(option, options[index].element);
    if (option.shape() != options[index].shape) fail("an option of sampling must be a scalar");
  }
  if (draws < 0 || draws > kMaxExtent) fail("{} samples can't be drawn", draws);
  Shape shape = logits.shape();
  shape.back() = draws;
  return {{ElementType::Int64, shape}};
}

}  // namespace rlx::compiler
