#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/programs/rlx-bench/profile.h"
#include "tools/programs/rlx-bench/timing.h"

namespace rlx::tools {

struct InputShape {
  std::string name;
  std::vector<int64_t> shape;
};

/// Everything that one benchmark measured.
struct Report {
  std::vector<InputShape> inputs;
  double loadSeconds = 0;
  double firstRunSeconds = 0;
  Timing timing;
  rlx_session_stats stats = {};
  std::optional<Profile> profile;
};

std::string reportText(const Report& report);
std::string reportJson(const Report& report);

}  // namespace rlx::tools
