// A pass builds a new graph from the old one, node by node, through a Builder. So whatever it
// makes is folded, simplified and merged, and what it leaves unused is removed afterwards.
#pragma once

#include <functional>
#include <vector>

#include "compiler/ir/builder.h"

namespace rlx::compiler {

/// Who uses the values of a graph.
class Uses {
 public:
  explicit Uses(const Graph& graph);

  /// One entry for each use as an operand, in program order. Those in nested regions count too.
  const std::vector<const Node*>& users(Value value) const { return uses_[value.id()].users; }
  bool isRegionResult(Value value) const { return uses_[value.id()].isRegionResult; }
  /// The node of the same region that makes every use of the value; otherwise null.
  const Node* soleUser(Value value) const;

 private:
  struct Entry {
    std::vector<const Node*> users;
    bool isRegionResult = false;
  };

  void record(const Region& region);

  std::vector<Entry> uses_;
};

class Rewriter {
 public:
  /// Either gives every result of the old node a new value and returns true, or returns false to
  /// have the node copied. It may also return true for a node whose results nothing will ask for.
  using Rule = std::function<bool(Rewriter& rewriter, const Node& node)>;

  static Graph rewrite(const Graph& source, const Rule& rule);

  Builder& builder() { return builder_; }
  /// Of the old graph.
  const Uses& uses() const { return uses_; }

  /// The new value for an old one that has been visited. Null for null.
  Value mapped(Value old) const;
  Values mapped(const Values& old) const;
  /// `value` is reshaped if its extents are written differently.
  void replace(Value old, Value value);
  void replace(const Values& old, const Values& values);

  /// Adds the node again, with its operands mapped and its regions rewritten.
  void copy(const Node& node);
  /// Rewrites the nodes of an old region, whose parameters have been replaced, into the current
  /// one. It may be done more than once for a region that defines no symbols.
  void rewriteNodes(const Region& region);
  /// Replaces its parameters, rewrites its nodes and returns its results.
  Values inlineRegion(const Region& region, const Values& arguments);

 private:
  Rewriter(const Graph& source, Graph& target, const Rule& rule);

  const Rule& rule_;
  Uses uses_;
  Builder builder_;
  Values mapping_;
};

/// Removes the nodes that no output, check or effect needs.
void removeDeadCode(Graph& graph);

}  // namespace rlx::compiler
