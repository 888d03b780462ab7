// Functions of elements. All operands have the result's rank, and an axis whose extent is 1 at run
// time is repeated.
#pragma once

#include <optional>

#include "compiler/ir/builder.h"
#include "kernels/program.h"

namespace rlx::compiler {

struct Elementwise {
  static constexpr std::string_view kName = "elementwise";
  Function function;
  ElementType element;  ///< Of the result.

  void fields(Fields& field) const;
  Types infer(TypeRule& rule) const;
  static void axes(Axes& axes) {
    axes.keepAll();
    axes.repeatAll();
  }
  Value simplify(Builder& b, const Values& operands, const Type& result) const;
  bool mayFail(const Node& node) const;
};

/// A program over its operands, with a result of `shape` for each output. Only fusion makes these.
struct Fused {
  static constexpr std::string_view kName = "fused";
  Program program;
  Shape shape;

  void fields(Fields& field) const;
  Types infer(TypeRule& rule) const;
  void axes(Axes& axes);
  bool mayFail(const Node& node) const;
};

/// Applies any function but a cast, with NumPy's broadcasting.
Value applyFunction(Builder& b, Function function, Values operands);
Value cast(Builder& b, Value x, ElementType element);

Value add(Builder& b, Value x, Value y);
Value subtract(Builder& b, Value x, Value y);
Value multiply(Builder& b, Value x, Value y);
Value divide(Builder& b, Value x, Value y);
Value minimum(Builder& b, Value x, Value y);
Value maximum(Builder& b, Value x, Value y);
Value equal(Builder& b, Value x, Value y);
Value less(Builder& b, Value x, Value y);
Value where(Builder& b, Value condition, Value whenTrue, Value whenFalse);

/// The node that made `value`, if it applies `function`. `value` may be null.
const Node* appliedBy(Value value, Function function);

}  // namespace rlx::compiler
