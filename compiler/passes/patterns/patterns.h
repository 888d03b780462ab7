// Small steps that the recognizing passes match with.
#pragma once

#include <optional>

#include "compiler/ir/graph.h"
#include "kernels/program.h"

namespace rlx::compiler {

/// A value and the number that it is combined with.
struct WithNumber {
  Value value;
  double number;
};

/// The operands of a commutative function, if it made `result` and one of them is a finite number.
std::optional<WithNumber> withNumber(Value result, Function function);
/// If `result` is a value times or over a number: that value, and the finite factor.
std::optional<WithNumber> scalingOf(Value result);

/// The first operand of the node that made `value`.
inline Value sourceOf(Value value) {
  return value.producer()->operands.front();
}

}  // namespace rlx::compiler
