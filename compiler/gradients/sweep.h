// The forward and backward sweeps over a region.
//
// The main graph's values simply stay alive until the backward sweep has read them. A branch or a
// loop's body is run again inside its own backward region, from what its node saved: the carries
// of each trip, and the results of nodes that can't be repeated.
#pragma once

#include <unordered_map>

#include "compiler/gradients/sums.h"
#include "compiler/ir/rewriter.h"

namespace rlx::compiler::gradients {

class Sweep {
 public:
  Sweep(const Graph& source, const Activity& activity, Rewriter& rewriter)
      : activity_(activity), rewriter_(rewriter), current_(&source.body()) {}

  const Activity& activity() const { return activity_; }
  Rewriter& rewriter() const { return rewriter_; }
  Builder& builder() const { return rewriter_.builder(); }

  /// The rewriter's rule. It makes the active branches and loops of the current region save.
  bool forward(const Node& node);
  /// Runs a nested region again. `kept` stands for `keptValuesOf(region)`.
  void replay(const Region& region, const Values& arguments, const Values& kept);
  /// Passes `sums` back through a region that has just been run forward or replayed.
  void backward(const Region& region, Sums& sums);

 private:
  void reverse(const Node& node, Sums& sums);

  const Activity& activity_;
  Rewriter& rewriter_;
  const Region* current_;
  std::unordered_map<const Node*, Values> saved_;
};

/// The results of the region's nodes that have an effect, such as a random draw. They are saved,
/// since running those nodes again would give other results.
Values keptValuesOf(const Region& region);

/// Throws the CompileError that says why a node has no gradient.
[[noreturn]] void failWithoutGradient(const Node& node, std::string_view reason);

// Each `save` adds the node with further results, and returns those for `reverse`.
Values saveCase(Sweep& sweep, const Node& node);
void reverseCase(Sweep& sweep, const Node& node, const Values& saved, Sums& sums);
/// The loop's carries must keep their shapes; see pinCarries.
Values saveLoop(Sweep& sweep, const Node& node);
void reverseLoop(Sweep& sweep, const Node& node, const Values& saved, Sums& sums);

}  // namespace rlx::compiler::gradients
