#pragma once

#include <vector>

#include "compiler/plan/draft_reader.h"
#include "compiler/target.h"

namespace rlx::compiler {

/// Gives each thunk that has no device form its reason to run on the host, and generates and
/// compiles the kernels of those that need one. Returns the plan's table of that code.
flatbuffers::Offset<fb::DeviceCode> placeOnCuda(std::vector<ScheduleDraft>& schedules,
                                                const DraftReader& draft, const Target& target);

}  // namespace rlx::compiler
