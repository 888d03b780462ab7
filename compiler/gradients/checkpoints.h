#pragma once

#include "compiler/gradients/activity.h"
#include "compiler/reporter.h"

namespace rlx::compiler::gradients {

/// Cuts each active loop into a loop over at most `checkpoints` segments, whose body is a loop over
/// a segment's trips. The gradient of that saves the carries once for each segment, and finds those
/// within a segment by running it again. A loop that can't be cut stays whole, with a notice.
Graph cutAtCheckpoints(const Graph& graph, const Targets& targets, int64_t checkpoints,
                       const Reporter& reporter);

}  // namespace rlx::compiler::gradients
