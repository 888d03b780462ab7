// A plan's signature, sizes, metadata and schedule, as text or JSON.
#pragma once

#include <string>

#include "rlx/rlx.hpp"
#include "tools/programs/cli/json.h"
#include "tools/programs/rlx-inspect/stored_profile.h"

namespace rlx::tools {

std::string describeAsText(const Plan& plan, const std::string& path);
/// It adds the arena's layout, at `dims` where those are given, and the profile's times.
Json describeAsJson(const Plan& plan, const SizesByName& dims, const StoredProfile& profile);

}  // namespace rlx::tools
