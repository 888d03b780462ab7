// Rebuilding a large graph takes long, so a pass first looks whether it has anything to do.
#pragma once

#include "compiler/ir/graph.h"

namespace rlx::compiler {

bool hasNode(const Graph& graph, const auto& test) {
  bool found = false;
  forEachNode(graph.body(), [&](const Node& node) { found = found || test(node); });
  return found;
}

template <typename Primitive>
bool has(const Graph& graph) {
  return hasNode(graph, [](const Node& node) { return node.as<Primitive>() != nullptr; });
}

}  // namespace rlx::compiler
