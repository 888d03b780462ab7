#include "compiler/codegen/nest/nest_builder.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "compiler/error.h"

namespace rlx::compiler::codegen {
namespace {

using enum Operation;

bool isReusable(const Statement& statement) {
  if (statement.operation == Load) return statement.numbers.front() != 0;
  return statement.operation != Local && statement.operation < Gather;
}

int64_t wrapped(ElementType element, int64_t bits) {
  if (element == ElementType::Bool) return bits & 1;
  const int spare = 64 - traitsOf(element).bits;
  const uint64_t high = static_cast<uint64_t>(bits) << spare;
  return isSignedInteger(element) ? static_cast<int64_t>(high) >> spare
                                  : static_cast<int64_t>(high >> spare);
}

/// Enough for the addresses of an unrolled loop to come out constant.
Ref foldIndices(Operation operation, Ref a, Ref b) {
  NestBuilder& builder = a.builder();
  const std::optional<int64_t> left = a.known();
  const std::optional<int64_t> right = b.known();
  if (left && right) {
    const auto x = static_cast<uint64_t>(*left);
    const auto y = static_cast<uint64_t>(*right);
    const auto integer = [&](uint64_t bits) {
      return builder.constant(a.element(), static_cast<int64_t>(bits), a.lanes());
    };
    const auto truth = [&](bool holds) {
      return builder.constant(ElementType::Bool, holds ? 1 : 0, a.lanes());
    };
    if (operation == Add) return integer(x + y);
    if (operation == Subtract) return integer(x - y);
    if (operation == Multiply) return integer(x * y);
    if (operation == Equal) return truth(x == y);
    if (operation == Less) return truth(*left < *right);
    if (operation == LessOrEqual) return truth(*left <= *right);
  }
  if (operation == Add && left == 0) return b;
  if ((operation == Add || operation == Subtract) && right == 0) return a;
  if (operation == Multiply && (left == 0 || right == 1)) return a;
  if (operation == Multiply && (right == 0 || left == 1)) return b;
  return {};
}

}  // namespace

Form Ref::form() const {
  return builder_->nest()[position_].form;
}

std::optional<int64_t> Ref::known() const {
  const Statement& statement = builder_->nest()[position_];
  if (statement.operation != Constant || statement.numbers.size() != 1) return {};
  return statement.numbers.front();
}

Ref Argument::as(NestBuilder& builder, ElementType element) const {
  if (ref_) return ref_;
  if (element == ElementType::Float32) {
    return builder.constant(element, std::bit_cast<uint32_t>(static_cast<float>(real_)));
  }
  return builder.constant(
      element, element == ElementType::Float64 ? std::bit_cast<int64_t>(real_) : integer_);
}

size_t NestBuilder::Hash::operator()(const Statement& statement) const {
  auto hash = static_cast<size_t>(statement.operation);
  const auto mix = [&](size_t word) { hash = (hash ^ word) * 0x9E3779B97F4A7C15 + (hash >> 29); };
  std::ranges::for_each(statement.operands, mix);
  std::ranges::for_each(statement.numbers, mix);
  return hash;
}

Ref NestBuilder::add(Operation operation, Form form, const Refs& operands,
                     std::vector<int64_t> numbers) {
  Statement statement{operation, form, {}, std::move(numbers)};
  for (const Ref operand : operands) statement.operands.push_back(operand.position());
  const auto position = static_cast<uint32_t>(nest_.size());
  if (isReusable(statement)) {
    const auto [entry, isNew] = visible_.try_emplace(statement, position);
    if (!isNew) return {*this, entry->second};
    if (!isKnownAtStart(operation)) scoped_.push_back(position);
  }
  if (nest_.size() == mostStatements_) throw NestTooLarge();
  nest_.push_back(std::move(statement));
  return {*this, position};
}

Ref NestBuilder::constant(ElementType element, int64_t bits, int lanes) {
  return add(Constant, {element, lanes}, {}, {wrapped(element, bits)});
}

Ref NestBuilder::laneNumbers(ElementType element, int lanes) {
  std::vector<int64_t> numbers(lanes);
  for (int lane = 0; lane < lanes; ++lane) numbers[lane] = lane;
  return add(Constant, {element, lanes}, {}, std::move(numbers));
}

void NestBuilder::enclose(const Block& body) {
  const size_t outer = scoped_.size();
  body();
  for (; scoped_.size() > outer; scoped_.pop_back()) visible_.erase(nest_[scoped_.back()]);
}

void NestBuilder::forRange(Argument begin, Argument end, int64_t step,
                           const std::function<void(Ref)>& body) {
  const Ref first = begin.as(*this, ElementType::Int64);
  const Ref last = end.as(*this, ElementType::Int64);
  const Ref counter = add(For, {}, {first, last}, {step});
  enclose([&] { body(counter); });
  add(End, {});
}

void NestBuilder::when(Ref condition, const Block& body, const Block& otherwise) {
  add(If, {}, {condition}, {0});
  enclose(body);
  add(Else, {});
  if (otherwise) enclose(otherwise);
  add(End, {});
}

void NestBuilder::whenRarely(Ref condition, const Block& body) {
  if (condition.known() == 0) return;
  add(If, {}, {condition}, {1});
  enclose(body);
  add(Else, {});
  add(End, {});
}

Variable::Variable(Ref initial)
    : form_(initial.form()),
      address_(initial.builder().add(
          Local, kAddress, {},
          {int64_t{elementSize(form_.element)} * std::bit_ceil<unsigned>(form_.lanes)})) {
  set(initial);
}

Ref Variable::get() const {
  return address_.builder().add(Load, form_, {address_}, {0});
}

void Variable::set(Argument value) const {
  NestBuilder& builder = address_.builder();
  const Ref stored = splat(value.as(builder, form_.element), form_.lanes);
  if (stored.form() != form_) fail("internal error: a variable of a nest changes its form");
  builder.add(Store, {}, {address_, stored});
}

Ref lanewise(Operation operation, std::initializer_list<Argument> arguments) {
  Ref model;
  int lanes = 1;
  for (const Argument& argument : arguments) {
    if (!argument.ref()) continue;
    model = argument.ref();
    lanes = std::max(lanes, model.lanes());
  }
  NestBuilder& builder = model.builder();
  Form form = {model.element(), lanes, model.form().isAddress};
  Refs operands;
  for (const Argument& argument : arguments) {
    const Ref operand = splat(argument.as(builder, form.element), lanes);
    if (operand.form() != form && (operation != Select || !operands.empty())) {
      fail("internal error: the operands of a nest's statement differ in form");
    }
    operands.push_back(operand);
  }
  if (operation == Select && operands[0].known()) return operands[operands[0].known() != 0 ? 1 : 2];
  if (operands.size() == 2 && form.element == ElementType::Int64) {
    if (const Ref folded = foldIndices(operation, operands[0], operands[1])) return folded;
  }
  if (operation >= Equal && operation <= EitherIsNan) form = {ElementType::Bool, lanes};
  return builder.add(operation, form, operands);
}

Ref operator+(Argument a, Argument b) {
  return lanewise(Add, {a, b});
}
Ref operator-(Argument a, Argument b) {
  return lanewise(Subtract, {a, b});
}
Ref operator*(Argument a, Argument b) {
  return lanewise(Multiply, {a, b});
}
Ref operator/(Argument a, Argument b) {
  return lanewise(Divide, {a, b});
}
Ref operator&(Argument a, Argument b) {
  return lanewise(And, {a, b});
}
Ref operator|(Argument a, Argument b) {
  return lanewise(Or, {a, b});
}
Ref operator^(Argument a, Argument b) {
  return lanewise(Xor, {a, b});
}
Ref operator<<(Argument a, Argument b) {
  return lanewise(ShiftLeft, {a, b});
}
Ref operator>>(Argument a, Argument b) {
  return lanewise(ShiftRight, {a, b});
}
Ref operator<(Argument a, Argument b) {
  return lanewise(Less, {a, b});
}
Ref operator>(Argument a, Argument b) {
  return lanewise(Less, {b, a});
}
Ref operator<=(Argument a, Argument b) {
  return lanewise(LessOrEqual, {a, b});
}
Ref operator-(Ref x) {
  return isFloat(x.element()) ? lanewise(Negate, {x}) : 0 - x;
}
Ref operator~(Ref x) {
  return x ^ -1;
}
Ref equals(Argument a, Argument b) {
  return lanewise(Equal, {a, b});
}
Ref choose(Ref condition, Argument whenTrue, Argument whenFalse) {
  return lanewise(Select, {condition, whenTrue, whenFalse});
}
Ref multiplyAdd(Argument a, Argument b, Argument c) {
  return lanewise(Fma, {a, b, c});
}
Ref absolute(Ref x) {
  if (isFloat(x.element())) return lanewise(Abs, {x});
  return isSignedInteger(x.element()) ? choose(x < 0, -x, x) : x;
}
Ref isNan(Ref x) {
  return lanewise(EitherIsNan, {x, x});
}
Ref lesser(Argument a, Argument b) {
  return choose(a < b, a, b);
}
Ref greater(Argument a, Argument b) {
  return choose(a > b, a, b);
}

Ref convert(Ref x, ElementType element) {
  if (x.element() == element) return x;
  if (x.known() && !isFloat(x.element()) && isInteger(element)) {
    return x.builder().constant(element, *x.known(), x.lanes());
  }
  return x.builder().add(Convert, {element, x.lanes()}, {x});
}

Ref bitcast(Ref x, ElementType element) {
  if (x.element() == element) return x;
  if (x.known()) return x.builder().constant(element, *x.known(), x.lanes());
  return x.builder().add(Bitcast, {element, x.lanes()}, {x});
}

Ref splat(Ref x, int lanes) {
  if (x.lanes() == lanes) return x;
  if (x.lanes() != 1) fail("internal error: vectors of a nest differ in length");
  if (x.known()) return x.builder().constant(x.element(), *x.known(), lanes);
  return x.builder().add(Splat, {x.element(), lanes}, {x});
}

Ref shuffle(Ref first, Ref second, std::vector<int64_t> lanes) {
  if (!second) second = first;
  const int width = first.lanes();
  if (width == 1 || lanes.size() == 1) {
    Refs scalars;
    for (const int64_t lane : lanes)
      scalars.push_back(laneOf(lane < width ? first : second, lane % width));
    return pack(scalars);
  }
  const Form form = {first.element(), static_cast<int>(lanes.size())};
  return first.builder().add(Shuffle, form, {first, second}, std::move(lanes));
}

Ref laneOf(Ref x, Argument lane) {
  NestBuilder& builder = x.builder();
  if (x.lanes() == 1) return x;
  return builder.add(Extract, {x.element()}, {x, lane.as(builder, ElementType::Int64)});
}

Ref pack(const Refs& scalars) {
  const Ref first = scalars.front();
  if (scalars.size() == 1) return first;
  return first.builder().add(Pack, {first.element(), static_cast<int>(scalars.size())}, scalars);
}

Ref anyLane(Ref mask) {
  return mask.lanes() == 1 ? mask : mask.builder().add(AnyLane, {ElementType::Bool}, {mask});
}

Ref advance(Ref address, Argument elements, int elementBytes) {
  NestBuilder& builder = address.builder();
  const Ref count = elements.as(builder, ElementType::Int64);
  if (count.known() == 0) return address;
  return builder.add(Advance, kAddress, {address, count}, {elementBytes});
}

}  // namespace rlx::compiler::codegen
