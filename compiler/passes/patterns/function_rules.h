// The rules of recognizeFunctions. Each is given an elementwise node of the old graph with a float
// result, and returns its new value where the node ends the rule's pattern; otherwise null.
#pragma once

#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/rewriter.h"

namespace rlx::compiler {

/// Layer norm or RMS norm over trailing axes, with no bias, and with a scale only where that
/// multiplies the reciprocal root, as in Flax.
Value matchNorm(Rewriter& rewriter, const Node& node);
/// A scale or a bias that follows a Norm.
Value matchNormRow(Rewriter& rewriter, const Node& node);
/// exp(x - max) / sum, and its logarithm, along one axis.
Value matchSoftmax(Rewriter& rewriter, const Node& node);

/// x / 2 * (1 + erf(x / sqrt(2))), the same by erfc, and its approximation by tanh, with the
/// factors in any order.
Value matchGelu(Rewriter& rewriter, const Node& node);
Value matchSigmoid(Rewriter& rewriter, const Node& node);
Value matchSilu(Rewriter& rewriter, const Node& node);
/// As JAX's logaddexp(x, 0).
Value matchSoftplus(Rewriter& rewriter, const Node& node);
/// x * cos + concat(-second, first) * sin. It becomes one sum for each half, which fusion writes
/// straight into the result.
Value matchRotation(Rewriter& rewriter, const Node& node);

}  // namespace rlx::compiler
