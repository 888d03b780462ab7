// Passes that find what exporters spell out, and put a primitive in its place.
#pragma once

#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// Replaces the spelled-out forms of norms and activations with their primitives.
Graph recognizeFunctions(Graph graph);

/// Replaces scaled, masked softmax attention with the Attention primitive.
Graph recognizeAttention(Graph graph);

/// Turns the matmuls that project one input onto heads, each with constant weights, into one.
Graph mergeProjections(Graph graph);

}  // namespace rlx::compiler
