#pragma once

#include "compiler/generation/settings.h"
#include "compiler/ir/graph.h"
#include "compiler/reporter.h"
#include "compiler/signature/signature_options.h"
#include "compiler/target.h"

namespace rlx::compiler {

/// Imports a decoder, and its encoder if it has one, with the reading of prompts and the search for
/// replies around them, as docs/generation.md describes. Throws CompileError for a model that
/// doesn't follow the convention.
Graph buildGeneration(const GenerationSettings& settings, const SignatureOptions& signature,
                      const Target& target, const Reporter& reporter);

}  // namespace rlx::compiler
