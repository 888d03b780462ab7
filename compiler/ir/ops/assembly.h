// Primitives that assemble a new tensor from copies of their operands.
#pragma once

#include <optional>

#include "compiler/ir/builder.h"

namespace rlx::compiler {

struct Concat {
  static constexpr std::string_view kName = "concat";
  int axis;

  void fields(Fields& field) const { field("axis", axis); }
  Types infer(TypeRule& rule) const;
  void axes(Axes& axes);
  Value simplify(Builder& b, const Values& operands, const Type& result) const;
};

/// (x, fill) -> x inside a border of `fill`, which has one element and the rank of x.
struct Pad {
  static constexpr std::string_view kName = "pad";
  Shape before;  ///< For each axis; not negative.
  Shape after;

  void fields(Fields& field) const;
  Types infer(TypeRule& rule) const;
  void axes(Axes& axes);
  Value simplify(Builder& b, const Values& operands, const Type& result) const;
};

/// (x, update) -> x with the block at `starts` replaced. It is done in place where x is not used
/// again.
struct UpdateSlice {
  static constexpr std::string_view kName = "update_slice";
  Shape starts;

  void fields(Fields& field) const { field("starts", starts); }
  Types infer(TypeRule& rule) const;
  void axes(Axes& axes) const;
};

Value concat(Builder& b, const Values& parts, int axis);
/// `fill` has one element, at any rank up to that of x.
Value pad(Builder& b, Value x, Value fill, Shape before, Shape after);
Value updateSlice(Builder& b, Value x, Value update, Shape starts);

}  // namespace rlx::compiler
