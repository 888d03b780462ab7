// Passes that take quantized arithmetic to the integer kernels, or back to floats.
#pragma once

#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// Moves views, gathers, pads, concatenations and max pooling from dequantized numbers to the
/// integers behind them. So tables stay small, activations stay 8 bits wide between layers, and
/// each product finds its operands' integers right before it.
Graph delayDequantization(Graph graph);

/// Makes an IntegerProduct of each MatMul and Conv of dequantized activations and dequantized
/// constant weights, with the offsets and scales that follow it. Quantized constants that remain
/// become plain ones. It needs delayDequantization to have run, and no epilogue to be fused yet.
Graph recognizeQuantized(Graph graph);

/// Lets an IntegerProduct quantize its own result, add a residual to that, and read the residual's
/// integers. Every rounding that the graph asks for stays. Biases must be fused already.
Graph fuseQuantization(Graph graph);

/// Turns the primitives of ir/ops/quantization.h into plain arithmetic, which lowering needs.
Graph expandQuantization(Graph graph);

}  // namespace rlx::compiler
