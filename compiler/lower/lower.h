#pragma once

#include "compiler/ir/graph.h"
#include "compiler/plan/plan_image.h"
#include "compiler/reporter.h"
#include "compiler/target.h"

namespace rlx::compiler {

struct LoweringOptions {
  Target target;
  bool runsRecurrences = false;  ///< Whether a loop with an elementwise body becomes one thunk.
  bool winograd = false;
  NativeCoverage native = NativeCoverage::None;
  /// Any of these may be empty.
  Notice notice;
  Notice showNest;
  Notice showLlvm;
};

/// Assigns buffers, emits thunks and plans the arena. The required passes must have run.
PlanImage lower(const Graph& graph, const LoweringOptions& options);

}  // namespace rlx::compiler
