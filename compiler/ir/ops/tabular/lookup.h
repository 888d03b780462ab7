// Finding numbers or strings among constant keys, by their hashes.
#pragma once

#include "compiler/ir/builder.h"

namespace rlx::compiler {

/// (x, keys, slots) -> int64 of the shape of x, as the schema's Lookup.
struct Lookup {
  static constexpr std::string_view kName = "lookup";
  bool mustFind;

  void fields(Fields& field) const { field("must_find", mustFind); }
  static Types infer(TypeRule& rule) { return {{ElementType::Int64, rule.operand(0).shape()}}; }
  static void axes(Axes& /*allFixed*/) {}
  bool mayFail(const Node& /*node*/) const { return mustFind; }
};

/// For each element of x, the position of the last key that it equals. NaN equals NaN. Where there
/// is none, -1 or, with `mustFind`, a failed run.
Value lookUp(Builder& b, Value x, const Tensor& keys, bool mustFind = false);

}  // namespace rlx::compiler
