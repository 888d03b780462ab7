#pragma once

#include "compiler/compile.h"
#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// Whether the node is lowered for a device: the target is one, and no loop around the node was
/// sent to the host.
bool isForDevice(const Node& node, const CompileOptions& options);

/// For a device, makes a float32 product of depth 1 a multiplication, which --precision doesn't
/// round. Rotary embeddings compute their angles so, and half types can't hold those.
Graph expandOuterProducts(Graph graph, const CompileOptions& options);

/// Has attention's masks computed ahead of it, and applies --precision. It runs after fusion, so
/// that conversions join the programs that are there. It leaves a graph for the CPU alone.
Graph adaptToDevice(Graph graph, const CompileOptions& options);

}  // namespace rlx::compiler
