#pragma once

#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// () -> the results of its one region, whose nodes become one function of machine code. The last
/// pass makes these, so no other meets one.
struct Group {
  static constexpr std::string_view kName = "group";
  /// The axis of the last node's work that is cut into tasks; see codegen/items.h. -1 for none.
  int itemAxis = -1;

  void fields(Fields& field) const { field("item_axis", itemAxis); }
  static Types infer(TypeRule& rule) { return typesOf(rule.regions().front()->results); }
  static void axes(Axes& /*allFixed*/) {}
  static bool mayFail(const Node& /*node*/) { return true; }
};

}  // namespace rlx::compiler
