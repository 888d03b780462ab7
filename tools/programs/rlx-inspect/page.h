// The HTML page of a plan, and the sections that it is made of.
#pragma once

#include <string>
#include <vector>

#include "rlx/rlx.hpp"
#include "tools/programs/rlx-inspect/layout.h"
#include "tools/programs/rlx-inspect/stored_profile.h"
#include "tools/programs/rlx-inspect/thunk_detail.h"

namespace rlx::tools {

/// One page that loads nothing and runs no script. `dims` are the sizes that flags asked for.
std::string pageHtml(const Plan& plan, const std::string& path, const SizesByName& dims,
                     const StoredProfile& profile);

/// What the sections draw on.
struct PageContent {
  std::vector<rlx_thunk_info> thunks;
  std::vector<Site> sites;
  Layout layout;
  StoredProfile profile;
};

std::string arenaSection(const PageContent& content);
/// Empty without a profile.
std::string profileSection(const PageContent& content);
std::string scheduleSection(const PageContent& content);

}  // namespace rlx::tools
