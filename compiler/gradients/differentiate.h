// Reverse-mode differentiation of the IR. docs/gradients.md describes it for users.
#pragma once

#include "compiler/ir/graph.h"
#include "compiler/reporter.h"
#include "compiler/signature/signature_options.h"

namespace rlx::compiler {

/// Adds an output NAME.grad for each input that `gradient` names. The graph is as the
/// importer left it, with the loss among its outputs: the primitives that only later passes make,
/// such as Attention and Fused, have no rules. Throws CompileError, naming the node, where a
/// gradient would have to pass a primitive without one.
Graph differentiate(Graph graph, const GradientOptions& gradient, bool optimizes,
                    const Reporter& reporter);

}  // namespace rlx::compiler
