#pragma once

#include <string>
#include <vector>

#include "rlx/rlx.hpp"

namespace rlx::tools {

/// Each thunk's seconds, from what `rlx-bench --profile --json` printed for this plan.
std::vector<double> readStoredProfile(const Plan& plan, const std::string& path);

}  // namespace rlx::tools
