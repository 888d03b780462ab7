#pragma once

#include <optional>
#include <span>

#include "compiler/ir/builder.h"
#include "kernels/program.h"

namespace rlx::compiler {

/// (q [batch, heads, queries, depth], k [batch, key heads, keys, depth],
///  v [batch, key heads, keys, value depth], mask inputs..., key count or key rows?)
/// -> [batch, queries, heads, value depth]
///
/// softmax(masked(capped(scale * q . k))) v, in float32 whatever the operands' type. Consecutive
/// heads share a key head. Only recognition makes these: importers spell attention out.
struct Attention {
  static constexpr std::string_view kName = "attention";
  /// They broadcast to [batch, heads, queries, keys]. Without a program there is at most one, of
  /// float32, and it is the mask.
  static constexpr size_t kMaskInputs = 3;

  float scale = 1;
  float cap = 0;                       ///< Unless it is 0, a score s becomes cap * tanh(s / cap).
  std::optional<Program> maskProgram;  ///< Has one float32 output, and can't fail.
  bool maskReplaces = false;  ///< Instead of being added, it replaces scores wherever it isn't 0.
  bool zeroesNan = false;     ///< A row whose softmax is NaN gives zeros.
  /// The last operand is an int64 scalar. Only that many first keys take part, and the others, with
  /// their values and their part of the mask, are never read.
  bool countsKeys = false;
  /// The last operand is int64 that broadcasts to [batch, keys]. It says where along axis 0 of k
  /// and v, which may have any extent, each key and its value lie.
  bool picksRows = false;

  std::span<const Value> maskInputs(const Values& operands) const;
  void fields(Fields& field) const;
  Types infer(TypeRule& rule) const;
  void axes(Axes& axes) const;
  bool mayFail(const Node& /*node*/) const { return picksRows; }
};

/// Whether Attention takes operands of this type.
bool suitsAttention(ElementType element);

}  // namespace rlx::compiler
