#pragma once

#include "compiler/ir/graph.h"
#include "compiler/signature/signature_options.h"

namespace rlx::compiler {

/// Moves the inputs and outputs that `--state` pairs to the end of the signature, where a session
/// connects them. An output that `--output` also names stays visible too.
void keepState(Graph& graph, const SignatureOptions& options);

}  // namespace rlx::compiler
