// A plan's signature, sizes, metadata and schedule, in three forms.
#pragma once

#include <string>
#include <vector>

#include "rlx/rlx.hpp"

namespace rlx::tools {

std::string describeAsText(const Plan& plan, const std::string& path);
std::string describeAsJson(const Plan& plan);

/// One page that loads nothing and runs no script. `thunkSeconds` is empty, or has each thunk's
/// own time.
std::string describeAsHtml(const Plan& plan, const std::string& path,
                           const std::vector<double>& thunkSeconds);

/// As "cpu plan, format 1, compiled by rlxc 0.1.0".
std::string originText(const rlx_plan_info& info);

}  // namespace rlx::tools
