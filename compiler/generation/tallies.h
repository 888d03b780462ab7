// Small reductions that generation makes often.
#pragma once

#include "compiler/compose/term.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/reduction.h"

namespace rlx::compiler {

inline Term isNot(Term flags) {
  return flags.apply(Function::Not);
}

/// Over all elements, as a scalar.
inline Term reduceAll(Term x, Reduction reduction) {
  Builder& b = x.builder();
  return Term(b, reduce(b, x.reshaped({x.value().count()}), reduction, {0})).reshaped({});
}

inline Term countOf(Term flags) {
  return reduceAll(flags.as(ElementType::Int64), Reduction::Sum);
}

/// The axis remains, with extent 1.
inline Term anyAlong(Term flags, int axis) {
  Builder& b = flags.builder();
  return Term(b, reduce(b, flags.as(ElementType::Int64), Reduction::Sum, {axis})) > 0;
}

/// 0, 1, 2 and so on, as int64.
inline Term countTo(Builder& b, Dim end) {
  return {b, iota(b, end)};
}

inline Term integerOf(Builder& b, Dim number) {
  return {b, dimScalar(b, number)};
}

}  // namespace rlx::compiler
