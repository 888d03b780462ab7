#pragma once

#include "tools/programs/rlxc/options.h"

namespace rlx::tools {

/// `rlxc --check`: compiles as far as packing the weights, and reports on standard output. Throws
/// what compiling would, after the report.
void checkModel(const CompilerRequest& request, const compiler::CompileOptions& options);

}  // namespace rlx::tools
