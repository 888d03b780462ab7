#pragma once

#include "compiler/generation/settings.h"
#include "compiler/ir/graph.h"
#include "compiler/reporter.h"
#include "compiler/signature/signature_options.h"

namespace rlx::compiler {

/// Imports a decoder with prefill, a loop and sampling around it, as docs/generation.md describes.
/// Throws CompileError for a model that doesn't follow the convention.
Graph buildGeneration(const GenerationSettings& settings, const SignatureOptions& signature,
                      const Reporter& reporter);

}  // namespace rlx::compiler
