// A language model's caches of keys and values. A *store* has room for all positions of all texts:
// axis 0 has a *slot* for each text, and one other axis has the positions.
#pragma once

#include <vector>

#include "compiler/ir/builder.h"

namespace rlx::compiler {

/// () -> the stores that the session keeps, as schemas/thunks/cache.fbs says. A graph has at most
/// one, in its body.
struct OpenCache {
  static constexpr std::string_view kName = "open_cache";
  static constexpr Effect kEffect = Effect::Observable;
  Types types;
  std::vector<int> positionAxes;
  Dim keptPositions;
  Dim keptRows;

  void fields(Fields& field) const;
  Types infer(TypeRule& /*rule*/) const { return types; }
  static void axes(Axes& /*allFixed*/) {}
};

/// (stores...) -> (). They are what the next run opens.
struct CloseCache {
  static constexpr std::string_view kName = "close_cache";
  static constexpr Effect kEffect = Effect::Observable;

  static void fields(Fields& /*field*/) {}
  static Types infer(TypeRule& /*rule*/) { return {}; }
  static void axes(Axes& /*allFixed*/) {}
};

/// (store, slots?) -> the first `length` positions of `rows` texts, as `element`.
///
/// `slots` is int64 [rows, 1], or has a column for each position that is used. It says in which
/// slot each position of each text lies, or will lie. Without it, text r has slot r. Joining more
/// positions to the result writes them to the store, and gives a longer part of that.
struct CachePart {
  static constexpr std::string_view kName = "cache_part";
  int axis;
  Dim rows;
  Dim length;
  ElementType element;

  void fields(Fields& field) const;
  Types infer(TypeRule& rule) const;
  static void axes(Axes& /*allFixed*/) {}
  static bool mayFail(const Node& node) { return node.operands.size() > 1; }
};

/// `slots` may be null.
Value cachePart(Builder& b, const CachePart& op, Value store, Value slots);
/// A CachePart's result with `more` after it, as another CachePart's.
Value extendCachePart(Builder& b, Value part, Value more);
/// The result of a CachePart of these operands, from views and a gather.
Value spellOutCachePart(Builder& b, const CachePart& op, const Values& operands);
/// The columns of a CachePart's slots for `count` positions from `start` on, or their only one.
Value slotsAt(Builder& b, Value slots, Dim start, Dim count);

}  // namespace rlx::compiler
