// Which values take part in a gradient.
#pragma once

#include <cstddef>
#include <vector>

#include "compiler/ir/graph.h"

namespace rlx::compiler::gradients {

/// What is differentiated, as positions in the signature, which every pass keeps.
struct Targets {
  size_t loss = 0;             ///< Among the outputs.
  std::vector<size_t> inputs;  ///< Among the inputs.
};

/// A value is active if it lies on a path of floats from a chosen input to the loss. Integers,
/// comparisons and step functions such as Floor end a path.
class Activity {
 public:
  Activity(const Graph& graph, const Targets& targets);

  /// False for null.
  bool has(Value value) const { return value && isActive_[value.id()]; }
  /// Whether any result is active.
  bool has(const Node& node) const;
  /// The active values that the node's regions take from outside, each once.
  Values capturedBy(const Node& node) const;

 private:
  std::vector<bool> isActive_;
};

}  // namespace rlx::compiler::gradients
