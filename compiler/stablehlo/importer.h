#pragma once

#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "compiler/stablehlo/array.h"
#include "compiler/stablehlo/call_graph.h"

namespace rlx::compiler::stablehlo {

/// One call of a function.
struct Frame {
  explicit Frame(const FunctionSpec& function)
      : function(function), values(function.types.size()) {}

  Arrays read(const Slots& slots) const;

  const FunctionSpec& function;
  Arrays values;  ///< Of each slot.
};

/// Adds operations to the graph. Calls are inlined, and one that repeats an earlier call's
/// arguments reuses its results.
class Importer {
 public:
  Importer(const CallGraph& calls, Builder& b);

  Builder& builder() const { return b_; }
  const CallGraph& calls() const { return calls_; }

  Arrays call(const FunctionSpec& function, const Arrays& arguments);
  /// Binds the block's parameters, imports its operations and returns its results.
  Arrays importBlock(Frame& frame, const Block& block, const Arrays& arguments);
  void importOperation(Frame& frame, const Operation& operation);
  /// Requires the arrays to have the slots' types, and stores them there.
  void bind(Frame& frame, const Slots& slots, const Arrays& arrays, std::string_view what);

  /// Whatever imports into a nested region of the IR does so through this, which forgets the calls
  /// that were made there.
  Arrays inRegion(const std::function<Arrays()>& import);

  /// The operation at hand does more than compute its results, so each call must repeat it.
  void noteEffect() { ++effectCount_; }
  uint32_t newRandomStream();

 private:
  using CallKey = std::pair<const FunctionSpec*, std::vector<uint32_t>>;

  Arrays resultsOf(Frame& frame, const Operation& operation);

  const CallGraph& calls_;
  Builder& b_;
  std::vector<std::map<CallKey, Arrays>> earlierCalls_{1};  ///< Of each open region.
  int64_t effectCount_ = 0;
  uint32_t randomStreams_ = 0;
  int64_t importedCount_ = 0;
  int depth_ = 0;
};

}  // namespace rlx::compiler::stablehlo
