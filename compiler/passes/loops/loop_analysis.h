// What the loop passes ask of a loop.
#pragma once

#include <unordered_set>

#include "compiler/ir/ops/control.h"

namespace rlx::compiler {

/// Whether the region or one nested in it defines a symbol. If so, it can't be duplicated.
bool definesSymbols(const Region& region);

/// At any depth.
bool isInLoop(const Node& node);

/// Judges whether nodes of a loop's body could run before the loop, their operands permitting.
class LoopExit {
 public:
  explicit LoopExit(const Node& loop);

  /// Whether the node is pure, needs no symbol of the loop, and has no requirement that a loop of
  /// no trips would have spared it.
  bool allows(const Node& node) const;
  /// Whether the Dim has a value before the loop.
  bool knows(Dim dim) const;
  bool surelyRuns() const { return surelyRuns_; }

 private:
  bool surelyRuns_;
  std::unordered_set<Dim, DimHash> innerSymbols_;
};

}  // namespace rlx::compiler
