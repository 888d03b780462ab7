// A plan's signature, sizes, metadata and schedule, as text or JSON.
#pragma once

#include <string>

#include "rlx/rlx.hpp"

namespace rlx::tools {

std::string describeAsText(const Plan& plan, const std::string& path);
std::string describeAsJson(const Plan& plan);

/// As "cpu plan, format 1, compiled by rlxc 0.1.0".
std::string originText(const rlx_plan_info& info);

}  // namespace rlx::tools
