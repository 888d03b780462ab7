#pragma once

#include "compiler/compile.h"
#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// Does the work of a counted loop that depends on no carry for many trips at once: x[t] W becomes
/// one GEMM, and Gather(x, trip) a scanned input. A long loop is cut into chunks, so that what is
/// computed ahead stays in cache and the arena does not grow with the trips. Invariants must have
/// been hoisted.
Graph batchLoopSteps(Graph graph, const CompileOptions& options);

}  // namespace rlx::compiler
