#pragma once

#include <filesystem>

#include "compiler/compile.h"
#include "compiler/ir/graph.h"

namespace rlx::compiler {

/// Imports a decoder with prefill, a loop and sampling around it, as docs/generation.md describes.
/// Throws CompileError for a model that doesn't follow the convention.
Graph buildGeneration(const std::filesystem::path& model, const CompileOptions& options);

}  // namespace rlx::compiler
