// Passes that remove or regroup data movement, and change no arithmetic.
#pragma once

#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// Replaces a Gather that takes every position in order by a reshape. PyTorch exports
/// `mask[rows, columns]` so, where both indices are ranges.
Graph dropWholeGathers(Graph graph);

/// Turns a transpose, a reshape and a transpose that together move no element into one reshape.
/// Models pass between images and token sequences this way. It runs before transposes are sunk,
/// which would carry the second one away through the whole sequence model.
Graph cancelTransposes(Graph graph);

/// Moves transposes down through the nodes that commute with them, until they cancel or end as
/// the strides of an operand. This is what keeps a convolutional network channels-last.
Graph sinkTransposes(Graph graph);

/// Turns each reduction into a chain of reductions over adjacent axes, which lowering needs.
Graph splitReductions(Graph graph);

}  // namespace rlx::compiler
