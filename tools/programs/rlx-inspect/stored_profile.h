#pragma once

#include <string>
#include <vector>

#include "rlx/rlx.hpp"
#include "tools/programs/rlx-inspect/sizes.h"

namespace rlx::tools {

struct StoredProfile {
  /// Means for one run.
  struct Thunk {
    double ms = 0;  ///< A control thunk's own, without those nested in it.
    double calls = 0;
  };

  std::vector<Thunk> thunks;  ///< Empty where there is no profile.
  SizesByName sizes;          ///< The dimensions of the inputs that it was taken with.
};

/// Reads what `rlx-bench --profile --json` printed for this plan.
StoredProfile readStoredProfile(const Plan& plan, const std::string& path);

}  // namespace rlx::tools
