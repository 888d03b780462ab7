// Looks ahead in a schedule, at what depends on a node. Nodes are named by their positions.
#pragma once

#include <cstddef>
#include <set>
#include <span>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "compiler/onnx/file/model.h"

namespace rlx::compiler {

/// The results on which no product, convolution, attention, function or graph depends.
std::unordered_set<std::string_view> namesBeforeLightWork(const ModelSpec& model,
                                                          const Schedule& schedule);

/// Ascending.
using Positions = std::vector<size_t>;

class Dependencies {
 public:
  explicit Dependencies(const Schedule& schedule);

  /// The results of these nodes that another node reads, or that the graph returns.
  std::vector<std::string_view> leaving(const Positions& nodes) const;

 private:
  friend class Followers;

  const Schedule& schedule_;
  std::unordered_map<std::string_view, Positions> readers_;
  /// For each node, those that must be imported before it.
  std::vector<Positions> sources_;
};

/// The first of the pending nodes, ever more of those that depend on it, and the pending ones that
/// these need. Nodes that are unrelated stay out, so independent branches aren't nested.
class Followers {
 public:
  /// `pending` is ascending, and has all nodes that its own need and that aren't imported yet.
  Followers(const ModelSpec& model, const Dependencies& dependencies,
            std::span<const size_t> pending);

  /// Takes about half as many nodes again. False if no dependent is left that fits `maxCount`.
  bool grow(size_t maxCount);
  Positions positions() const { return {members_.begin(), members_.end()}; }

 private:
  bool isPending(size_t node) const;
  /// The node, and those of its ancestors that are pending and no members yet.
  std::set<size_t> withSources(size_t node) const;
  void queueReaders(size_t node);

  const ModelSpec& model_;
  const Dependencies& dependencies_;
  std::span<const size_t> pending_;
  std::set<size_t> members_;
  std::set<size_t> dependents_;  ///< That aren't members yet.
};

}  // namespace rlx::compiler
