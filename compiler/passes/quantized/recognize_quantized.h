#pragma once

#include "compiler/compile.h"
#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// Makes an IntegerProduct of each MatMul and Conv of dequantized activations and dequantized
/// constant weights, with the offsets and scales that follow it. Quantized constants that remain
/// become plain ones. It needs delayDequantization to have run, and no epilogue to be fused yet.
Graph recognizeQuantized(Graph graph, const CompileOptions& options);

}  // namespace rlx::compiler
