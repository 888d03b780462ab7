#pragma once

#include "compiler/compile.h"
#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// Gives a carry that only grows by Concat its final capacity before the loop. Each trip then
/// writes just the new part, and the carry's users read a view of what has been filled. The growth
/// must be the same on every trip, and a loop that may end early must have a modest bound. It comes
/// after `pruneLoops`, which would remove the empty carries that keep count of the lengths.
Graph appendInPlace(Graph graph, const CompileOptions& options);

}  // namespace rlx::compiler
