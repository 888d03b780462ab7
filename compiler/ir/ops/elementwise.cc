#include "compiler/ir/ops/elementwise.h"

#include <algorithm>
#include <array>
#include <utility>

#include "compiler/error.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise_dims.h"
#include "compiler/ir/ops/tabular/strings.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

bool dividesIntegers(Function function, ElementType element) {
  return !isFloat(element) && (function == Function::Divide || function == Function::Remainder ||
                               function == Function::Modulo);
}

bool mayDivideByZero(const Elementwise& op, const Values& operands) {
  return dividesIntegers(op.function, op.element) && splatOf(operands[1]).value_or(0) == 0;
}

/// `value` before it was broadcast.
Value withoutRepeats(Builder& b, Value value) {
  if (producedBy<Broadcast>(value) != nullptr) return value.producer()->operands.front();
  const Tensor* tensor = constantOf(value);
  if (tensor == nullptr) return value;
  const Tensor distinct = tensor->withoutRepeats();
  return distinct.shape() == tensor->shape() ? value : constant(b, distinct);
}

/// The operand that the function returns unchanged, given its constant operands.
Value passedThrough(const Elementwise& op, const Values& operands) {
  const auto is = [&](size_t index, double number) { return splatOf(operands[index]) == number; };
  const auto besides = [&](double identity) {
    if (is(1, identity)) return operands[0];
    return is(0, identity) ? operands[1] : Value();
  };
  switch (op.function) {
    case Function::Cast:
    case Function::SaturatingCast:
      return operands[0].element() == op.element ? operands[0] : Value();
    case Function::Multiply: return besides(1);
    case Function::Divide:
    case Function::Power: return is(1, 1) ? operands[0] : Value();
    // Adding 0 to a float is not exact: it turns -0 into 0.
    case Function::Add: return isFloat(op.element) ? Value() : besides(0);
    case Function::Subtract: return !isFloat(op.element) && is(1, 0) ? operands[0] : Value();
    case Function::And: return op.element == ElementType::Bool ? besides(1) : Value();
    case Function::Or: return besides(0);
    case Function::Not:
      return appliedBy(operands[0], Function::Not) != nullptr ? operands[0].producer()->operands[0]
                                                              : Value();
    case Function::Select:
      if (is(0, 1) || operands[1] == operands[2]) return operands[1];
      return is(0, 0) ? operands[2] : Value();
    default: return {};
  }
}

/// Whether it asks if the greater of an integer and a constant is at least that constant.
bool comparesWithOwnBound(const Elementwise& op, const Values& operands) {
  if (op.function != Function::LessOrEqual || operands[0].element() != ElementType::Int32)
    return false;
  const Node* maximum = appliedBy(operands[1], Function::Max);
  const std::optional<double> bound = splatOf(operands[0]);
  return maximum != nullptr && bound && splatOf(maximum->operands[1]) == bound;
}

}  // namespace

void Elementwise::fields(Fields& field) const {
  field("function", traitsOf(function).name);
  if (traitsOf(function).signature == Signature::Convert) field("to", element);
}

Types Elementwise::infer(TypeRule& rule) const {
  const FunctionTraits& traits = traitsOf(function);
  if (std::ssize(rule.operands()) != traits.arity) {
    fail("{} takes {} operands, not {}", traits.name, traits.arity, rule.operands().size());
  }
  std::array<ElementType, 3> elements{};
  Shape shape = rule.operand(0).shape();
  for (int index = 0; index < traits.arity; ++index) {
    elements[index] = rule.operand(index).element();
    shape = rule.broadcast(shape, rule.operand(index).shape());
  }
  if (!accepts(function, elements, element)) {
    std::string given(nameOf(elements[0]));
    for (int index = 1; index < traits.arity; ++index)
      given += text(", {}", nameOf(elements[index]));
    fail("{} is not defined for ({})", traits.name, given);
  }
  return {{element, shape}};
}

Value Elementwise::simplify(Builder& b, const Values& operands, const Type& result) const {
  if (const Value same = passedThrough(*this, operands)) return broadcastTo(b, same, result.shape);
  if (const Value dims = applyToDims(b, *this, operands, result)) return dims;
  if (comparesWithOwnBound(*this, operands)) {
    return broadcastTo(b, scalar(b, 1, ElementType::Bool), result.shape);
  }
  // An empty result divides nothing, whatever its operands were before they were repeated.
  if (mayDivideByZero(*this, operands) && isEqual(product(result.shape), 0) != 0) return {};
  // What is computed before it is repeated is computed fewer times.
  Values distinct;
  for (const Value operand : operands) distinct.push_back(withoutRepeats(b, operand));
  if (distinct == operands) return {};
  return broadcastTo(b, b.add(*this, distinct), result.shape);
}

bool Elementwise::mayFail(const Node& node) const {
  return mayDivideByZero(*this, node.operands);
}

void Fused::fields(Fields& field) const {
  field("program", program);
  field("shape", shape);
}

Types Fused::infer(TypeRule& rule) const {
  if (!isValid(program) || program.inputs.size() != rule.operands().size()) {
    fail("a fused program is malformed");
  }
  // That the operands broadcast to the shape was required by the nodes that were fused.
  for (size_t index = 0; index < program.inputs.size(); ++index) {
    TypeRule::requireElement(rule.operand(index), program.inputs[index]);
    if (rule.operand(index).rank() != std::ssize(shape)) fail("a fused operand has another rank");
  }
  Types types;
  for (const uint16_t output : program.outputs) types.push_back({program.typeOf(output), shape});
  return types;
}

void Fused::axes(Axes& axes) {
  axes.keepAll();
  axes.repeatAll();
  axes.followExtents(shape);
}

bool Fused::mayFail(const Node& /*node*/) const {
  return std::ranges::any_of(program.instructions, [](const Instruction& instruction) {
    return dividesIntegers(instruction.function, instruction.type);
  });
}

Value applyFunction(Builder& b, Function function, Values operands) {
  int rank = 0;
  for (const Value operand : operands) {
    if (!operand) fail("an operand of {} is missing", traitsOf(function).name);
    rank = std::max(rank, operand.rank());
  }
  if (isString(operands.back())) {
    if (function == Function::Equal) return equalStrings(b, operands[0], operands[1]);
    if (function == Function::Select)
      return selectStrings(b, operands[0], operands[1], operands[2]);
  }
  for (Value& operand : operands) operand = withRank(b, operand, rank);
  const Signature signature = traitsOf(function).signature;
  const bool givesBool = signature == Signature::Compare || signature == Signature::Classify;
  const ElementType element =
      givesBool ? ElementType::Bool : operands.at(operands.size() - 1).element();
  return b.add(Elementwise{function, element}, operands);
}

Value cast(Builder& b, Value x, ElementType element) {
  if (x.element() == element) return x;
  return b.add(Elementwise{Function::Cast, element}, {x});
}

Value add(Builder& b, Value x, Value y) {
  return applyFunction(b, Function::Add, {x, y});
}

Value subtract(Builder& b, Value x, Value y) {
  return applyFunction(b, Function::Subtract, {x, y});
}

Value multiply(Builder& b, Value x, Value y) {
  return applyFunction(b, Function::Multiply, {x, y});
}

Value divide(Builder& b, Value x, Value y) {
  return applyFunction(b, Function::Divide, {x, y});
}

Value minimum(Builder& b, Value x, Value y) {
  return applyFunction(b, Function::Min, {x, y});
}

Value maximum(Builder& b, Value x, Value y) {
  return applyFunction(b, Function::Max, {x, y});
}

Value equal(Builder& b, Value x, Value y) {
  return applyFunction(b, Function::Equal, {x, y});
}

Value less(Builder& b, Value x, Value y) {
  return applyFunction(b, Function::Less, {x, y});
}

Value where(Builder& b, Value condition, Value whenTrue, Value whenFalse) {
  return applyFunction(b, Function::Select, {condition, whenTrue, whenFalse});
}

const Node* appliedBy(Value value, Function function) {
  const auto* op = producedBy<Elementwise>(value);
  return op != nullptr && op->function == function ? value.producer() : nullptr;
}

}  // namespace rlx::compiler
