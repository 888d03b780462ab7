#pragma once

#include "compiler/ir/builder.h"

namespace rlx::compiler {

/// () -> a tensor of no particular content, for UpdateSlice to fill. Its maker sees to it that
/// nothing reads a position before it is written.
struct Unfilled {
  static constexpr std::string_view kName = "unfilled";
  /// Two of them must not be merged into one, which would then have to be copied.
  static constexpr Effect kEffect = Effect::Draws;
  Type type;

  void fields(Fields& field) const {
    field("element", type.element);
    field("shape", type.shape);
  }
  Types infer(TypeRule& /*rule*/) const { return {type}; }
  static void axes(Axes& /*allFixed*/) {}
};

}  // namespace rlx::compiler
