#pragma once

#include "compiler/compile.h"
#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// Moves views, gathers, pads, concatenations and max pooling from dequantized numbers to the
/// integers behind them. So tables stay small, activations stay 8 bits wide between layers, and
/// each product finds its operands' integers right before it.
Graph delayDequantization(Graph graph, const CompileOptions& options);

}  // namespace rlx::compiler
