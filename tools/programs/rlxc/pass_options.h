// The flags that look into the pipeline of passes.
#pragma once

#include "compiler/options.h"
#include "tools/programs/cli/command_line.h"

namespace rlx::tools {

void addPassOptions(CommandLine& commandLine, compiler::CompileOptions& options);

/// Spells the names as the pipeline does, once the target is known. Throws UsageError for a name
/// that no target has, and for a skipped pass that every plan needs.
void settlePassNames(compiler::CompileOptions& options);

}  // namespace rlx::tools
