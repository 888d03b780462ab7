// Matrices of which each row lists a few int64 columns. schemas/thunks/sparse.fbs says what each
// does.
#pragma once

#include "compiler/ir/builder.h"

namespace rlx::compiler {

/// (columns[rows, entries]) -> float32 of that shape.
struct CountRepeats {
  static constexpr std::string_view kName = "count_repeats";
  int64_t width;

  void fields(Fields& field) const { field("width", width); }
  static Types infer(TypeRule& rule) {
    TypeRule::requireElement(rule.operand(0), ElementType::Int64);
    return {{ElementType::Float32, rule.operand(0).shape()}};
  }
  static void axes(Axes& /*allFixed*/) {}
};

/// (columns[rows, entries], values[rows, entries], weights[width, outputs]) -> [rows, outputs]
struct SparseProduct {
  static constexpr std::string_view kName = "sparse_product";

  static void fields(Fields& /*none*/) {}
  static Types infer(TypeRule& rule) {
    const Value weights = rule.operand(2);
    TypeRule::requireElement(rule.operand(0), ElementType::Int64);
    TypeRule::requireElement(rule.operand(1), weights.element());
    return {{weights.element(), {rule.operand(0).dim(0), weights.dim(1)}}};
  }
  static void axes(Axes& /*allFixed*/) {}
};

}  // namespace rlx::compiler
