#pragma once

#include <string>

#include "tools/programs/cli/json.h"

namespace rlx::tools {

/// page.html, filled from what `--json` prints. It loads nothing and runs no script.
std::string pageHtml(Json description, const std::string& title, const std::string& summary);

}  // namespace rlx::tools
