// Passes that settle types, and remove or regroup data movement.
#pragma once

#include "compiler/ir/graph.h"
#include "compiler/target.h"

namespace rlx::compiler {

/// Computes the float16 values between nodes as float32. Inputs, outputs, weights and caches keep
/// their type, and `roundedCast` rounds. It or the next one runs first: other passes fold constants
/// in float16, and know only plain casts.
Graph keepFloat32(Graph graph);
/// Leaves float16 to be rounded after each node.
Graph roundEachNode(Graph graph);

/// Replaces a Gather that takes every position in order by a reshape. PyTorch exports
/// `mask[rows, columns]` so, where both indices are ranges.
Graph dropWholeGathers(Graph graph);

/// Drops the comparisons, Min and Max of integers whose bounds decide them, and with them the
/// clamps and the wrapping of negative indices that can't apply. A scatter or a gather whose
/// indices list a box inside its tensor becomes the update or the slice of a block.
Graph simplifyIndices(Graph graph);

/// Turns a transpose, a reshape and a transpose that together move no element into one reshape.
/// Models pass between images and token sequences this way. It runs before transposes are sunk,
/// which would carry the second one away through the whole sequence model.
Graph cancelTransposes(Graph graph);

/// Moves transposes down through the nodes that commute with them, until they cancel or end as
/// the strides of an operand. This is what keeps a convolutional network channels-last.
Graph sinkTransposes(Graph graph, const Target& target);

/// Writes a small convolution of one channel as a sum of shifted slices, since the convolution's
/// kernels fill their vectors with channels. One of many inputs and a few outputs first becomes a
/// product with a column for each tap. It comes before any epilogue is fused.
Graph spellOutStencils(Graph graph);

/// Turns each reduction into a chain of reductions over adjacent axes, which lowering needs.
Graph splitReductions(Graph graph);

}  // namespace rlx::compiler
