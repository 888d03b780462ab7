// Rows that each choose one of several sets of weights, as in a mixture of experts.
#pragma once

#include <functional>

#include "compiler/onnx/registry.h"

namespace rlx::compiler {

struct GroupWork {
  Dim groups;
  /// Whether each group gets a branch of its own, in which its number is a constant. So are its
  /// weights then, which a plan can hold packed.
  bool branches;
  Type row;  ///< Of the results: their element type, and one extent.
  /// Takes [some rows, width], and gives a result for each.
  std::function<Value(Value rows, Dim group)> apply;
};

/// (x[tokens, width], choices[tokens, k]) -> [tokens, k, result]. Each group is applied once, to
/// the rows that chose it, and not at all if none did. A choice that names no group fails the run.
Value applyByGroup(Builder& b, Value x, Value choices, const GroupWork& work);

/// One group's part of a tensor whose first axis counts groups. Null for null.
Value partOfGroup(Builder& b, Value all, Dim group);

OperatorTable groupedOperators();

}  // namespace rlx::compiler
