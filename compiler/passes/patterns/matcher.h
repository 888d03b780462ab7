// Patterns over the IR, so that a rule reads as its equation:
//
//   const Variable x;
//   if (matches(result, x * usedOnce(uses, sigmoid(x)))) return silu(*x);
//
// The operands of a commutative function are tried in both orders. A variable that stands twice
// must be the same value twice, and it keeps its value only where the whole pattern matches.
#pragma once

#include <cmath>
#include <optional>

#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/rewriter.h"

namespace rlx::compiler::match {

/// `tryOn(value, rest)` is true if the value has the form and then `rest()` is true too. Going on
/// through `rest` lets a later mismatch undo an earlier choice of order.
template <typename P>
concept Pattern =
    requires(const P& pattern, Value value, bool (*rest)()) { pattern.tryOn(value, rest); };

template <typename Attempt>
struct Form {
  Attempt tryOn;
};

/// A place for what a match finds. Its copies, in patterns, refer to it.
template <typename T>
class Slot {
 public:
  const T& operator*() const { return **place_; }
  const T* operator->() const { return &**place_; }

 protected:
  bool bind(const T& found, const auto& rest) const {
    if (*place_) return **place_ == found && rest();
    *place_ = found;
    if (rest()) return true;
    place_->reset();
    return false;
  }

 private:
  mutable std::optional<T> own_;
  std::optional<T>* place_ = &own_;
};

/// Any value.
struct Variable : Slot<Value> {
  bool tryOn(Value value, const auto& rest) const { return value && bind(value, rest); }
};

/// A constant whose elements are all one finite number.
struct Number : Slot<double> {
  bool tryOn(Value value, const auto& rest) const {
    const std::optional<double> number = splatOf(value);
    return number && std::isfinite(*number) && bind(*number, rest);
  }
};

inline auto anything() {
  return Form{[](Value value, const auto& rest) { return value && rest(); }};
}

inline auto exactly(double number) {
  return Form{[=](Value value, const auto& rest) { return splatOf(value) == number && rest(); }};
}

/// The pattern, where `test(value)` holds too. The test comes first.
auto when(const Pattern auto& pattern, const auto& test) {
  return Form{[=](Value value, const auto& rest) {
    return value && test(value) && pattern.tryOn(value, rest);
  }};
}

/// The pattern, where one node of its region makes every use of the value.
auto usedOnce(const Uses& uses, const Pattern auto& pattern) {
  return when(pattern, [&uses](Value value) { return uses.soleUser(value) != nullptr; });
}

/// The pattern, for a value of that type: one that its user doesn't have to broadcast.
auto typed(const Type& type, const Pattern auto& pattern) {
  return when(pattern, [&type](Value value) { return value.type() == type; });
}

/// The pattern, whose value `name` also takes.
auto named(const Variable& name, const Pattern auto& pattern) {
  return Form{[=](Value value, const auto& rest) {
    return name.tryOn(value, [&] { return pattern.tryOn(value, rest); });
  }};
}

auto operator|(const Pattern auto& first, const Pattern auto& second) {
  return Form{[=](Value value, const auto& rest) {
    return first.tryOn(value, rest) || second.tryOn(value, rest);
  }};
}

inline bool tryEach(const Value* /*values*/, const auto& rest) {
  return rest();
}

bool tryEach(const Value* values, const auto& rest, const Pattern auto& first,
             const Pattern auto&... others) {
  return first.tryOn(*values, [&] { return tryEach(values + 1, rest, others...); });
}

/// A result of that primitive, with exactly these operands.
template <typename Primitive>
auto made(const Pattern auto&... operands) {
  return Form{[=](Value value, const auto& rest) {
    if (producedBy<Primitive>(value) == nullptr) return false;
    const Values& given = value.producer()->operands;
    return given.size() == sizeof...(operands) && tryEach(given.data(), rest, operands...);
  }};
}

/// The function of these operands, in this order.
auto applied(Function function, const Pattern auto&... operands) {
  return when(made<Elementwise>(operands...),
              [=](Value value) { return appliedBy(value, function) != nullptr; });
}

auto commuted(Function function, const Pattern auto& x, const Pattern auto& y) {
  return applied(function, x, y) | applied(function, y, x);
}

auto operator+(const Pattern auto& x, const Pattern auto& y) {
  return commuted(Function::Add, x, y);
}
auto operator*(const Pattern auto& x, const Pattern auto& y) {
  return commuted(Function::Multiply, x, y);
}
auto operator-(const Pattern auto& x, const Pattern auto& y) {
  return applied(Function::Subtract, x, y);
}
auto operator/(const Pattern auto& x, const Pattern auto& y) {
  return applied(Function::Divide, x, y);
}
auto operator-(const Pattern auto& x) {
  return applied(Function::Negate, x);
}
auto power(const Pattern auto& x, double exponent) {
  return applied(Function::Power, x, exactly(exponent));
}
auto sqrt(const Pattern auto& x) {
  return applied(Function::Sqrt, x);
}
auto erf(const Pattern auto& x) {
  return applied(Function::Erf, x);
}
auto tanh(const Pattern auto& x) {
  return applied(Function::Tanh, x);
}
auto sigmoid(const Pattern auto& x) {
  return applied(Function::Sigmoid, x);
}

/// `condition` is asked once the variables have their values, and may reject that way of matching.
bool matches(Value value, const Pattern auto& pattern, const auto& condition) {
  return pattern.tryOn(value, condition);
}

bool matches(Value value, const Pattern auto& pattern) {
  return pattern.tryOn(value, [] { return true; });
}

}  // namespace rlx::compiler::match
