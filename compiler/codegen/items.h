// A kernel's work is cut into items along one axis, and each call takes some of them through all of
// its nodes. So threads can share it, and what lies between the nodes stays in the cache.
#pragma once

#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "compiler/ir/graph.h"

namespace rlx::compiler::codegen {

/// Follows one axis backwards, from the last node to the first.
class ItemAxes {
 public:
  /// Nothing is cut.
  ItemAxes() = default;
  /// Along an axis of the node's results or, for a Reduce, one that it reduces. Empty if it can't.
  static std::optional<ItemAxes> endingAt(const Node& node, int axis);
  /// For a loop whose carries' positions along one axis never meet. `axis` is the first carry's.
  static std::optional<ItemAxes> through(const Node& loop, int axis);

  /// Whether all the nodes taken so far want the same items of this one.
  bool admits(const Node& node) const;
  /// One that isn't admitted is computed whole by each call.
  void take(const Node& node);

  /// -1 for a value that each call needs whole, or that comes from outside.
  int of(Value value) const;
  /// Whether the last node reduces the axis, so that each call gives only a part of its result.
  bool isReduced() const { return reducedAxis_ >= 0; }
  int reducedAxis() const { return reducedAxis_; }
  Dim items() const { return items_; }
  Dim itemsPerTask() const;
  /// Whether the kernel's own memory should hold the items in its last axis. A loop that takes
  /// short rows apart on every trip then has whole vectors of each part.
  bool prefersItemsLast() const { return isLoop_ && takesRowsApart_; }
  /// The elements of one item in the largest tensor, at typical sizes.
  int64_t typicalItemSize() const;

 private:
  struct Cut {
    Shape shape;
    int axis;
  };

  void demand(Value value, int axis);
  std::optional<int> demandedAxis(const Node& node) const;
  void cut(const Node& node, int axis);

  std::unordered_map<uint32_t, int> demanded_;  ///< -1: whole.
  std::unordered_map<uint32_t, int> axes_;
  std::vector<Cut> cuts_;
  Dim items_ = 1;
  int reducedAxis_ = -1;
  bool isLoop_ = false;
  bool takesRowsApart_ = false;
};

/// Of those that aren't empty, the first whose items fit in the cache, or else the one with the
/// smallest. -1 if there is none.
int bestItemAxis(std::span<const std::optional<ItemAxes>> candidates);

/// A candidate for each axis of the node's work.
std::vector<std::optional<ItemAxes>> itemCandidates(const Node& node);

}  // namespace rlx::compiler::codegen
