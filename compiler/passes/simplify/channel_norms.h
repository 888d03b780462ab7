#pragma once

#include "compiler/ir/rewriter.h"

namespace rlx::compiler {

/// A rule of sinkTransposes. An instance or group norm of a channels-last image becomes reductions
/// and elementwise work on that image, which saves a transposing copy on either side of it.
bool sinkThroughChannelNorm(Rewriter& rewriter, const Node& node);

}  // namespace rlx::compiler
