#pragma once

#include "rlx/rlx.hpp"
#include "tools/programs/files/output_file.h"

namespace rlx::tools {

/// Runs the session once, and writes an event for each execution of a thunk in Chrome's trace
/// format. A very long run is cut short, with a notice. The caller commits the file.
void traceRun(Session& session, OutputFile& file);

}  // namespace rlx::tools
