#pragma once

#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// () -> the result of its one region, whose Convs are the links of a chain that
/// kernels/cpu/dense/chain.h takes. Only formGroups runs after the pass that makes these.
struct ConvChain {
  static constexpr std::string_view kName = "conv_chain";

  static void fields(Fields& /*none*/) {}
  static Types infer(TypeRule& rule) { return typesOf(rule.regions().front()->results); }
  static void axes(Axes& /*allFixed*/) {}
};

}  // namespace rlx::compiler
