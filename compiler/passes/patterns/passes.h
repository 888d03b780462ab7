// Passes that find what exporters spell out, and put a primitive in its place.
#pragma once

#include "compiler/ir/graph.h"
#include "compiler/target.h"

namespace rlx::compiler {

/// Replaces the spelled-out forms of norms and activations with their primitives.
Graph recognizeFunctions(Graph graph);

/// Replaces scaled, masked softmax attention with the Attention primitive. On the CPU it reads
/// keys and values of float16 where they lie, whatever the type of the queries.
Graph recognizeAttention(Graph graph, const Target& target);

/// Leaves no CachePart. On the CPU, attention finds its keys and values in their slots; whatever
/// else reads through slots gets a copy.
Graph readCaches(Graph graph, const Target& target);

/// Turns the matmuls that project one input onto heads, each with constant weights, into one.
Graph mergeProjections(Graph graph);

}  // namespace rlx::compiler
