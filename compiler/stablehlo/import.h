#pragma once

#include <string_view>

#include "compiler/ir/graph.h"
#include "compiler/reporter.h"
#include "compiler/signature/signature_options.h"

namespace rlx::compiler::stablehlo {

/// The graph of a program's entry function. Throws CompileError. The graph may hold nodes that no
/// output needs, and doesn't refer to `source`.
Graph importProgram(std::string_view source, const SignatureOptions& options,
                    const GradientOptions& gradient, const Reporter& reporter);

}  // namespace rlx::compiler::stablehlo
