// Passes for a GPU.
#pragma once

#include "compiler/ir/graph.h"
#include "compiler/reporter.h"
#include "compiler/target.h"

namespace rlx::compiler {

/// Writes DynamicSlice as a gather and DynamicUpdateSlice as a scatter, which a device has.
Graph expandDynamicSlices(Graph graph);

/// Makes a float32 product of depth 1 a multiplication, which --precision doesn't
/// round. Rotary embeddings compute their angles so, and half types can't hold those.
Graph expandOuterProducts(Graph graph);

/// Makes the growing lengths of a loop data instead of shapes, so that its body has
/// the same sizes and addresses on every trip and can be recorded once. It takes the loops that
/// `appendInPlace` rewrote, and gives a notice for each that it must leave to the host to drive.
Graph fixLoopShapes(Graph graph, bool isGenerating, const Notice& notice);

/// Takes a mask apart in which queries and keys meet only in one comparison of integers, as in a
/// causal one with any padding. The parts are vectors (kernels/cuda/ordered_mask.h).
Graph orderMasks(Graph graph);

/// Has a product take and give a half type where its operands were widened from that type and every
/// use rounds to it, as in a float16 model. Sums stay float32, so only their order changes. It runs
/// before elementwise fusion, which would hide the casts.
Graph narrowProducts(Graph graph, const Target& target);

/// Has attention's other masks computed ahead of it, and applies --precision. It runs after fusion,
/// so that conversions join the programs that are there.
Graph adaptToDevice(Graph graph, const Target& target);

}  // namespace rlx::compiler
