#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "rlx/rlx.hpp"

namespace rlx::tools {

/// Means over the profiled runs, for one run.
struct Cost {
  double seconds = 0;  ///< A control thunk's own, without those nested in it.
  double calls = 0;
  double flops = 0;
  double bytes = 0;

  /// In units of 10^9 a second.
  double rateOf(double amount) const { return seconds > 0 ? amount / seconds * 1e-9 : 0; }
};

struct ThunkCost {
  size_t index = 0;
  rlx_thunk_info thunk = {};
  Cost cost;
  std::string slowPath;  ///< As rlx_session_slow_path gives it.
};

struct KindCost {
  std::string kind;
  size_t thunkCount = 0;
  Cost cost;
};

/// Its names are the plan's, which must outlive it.
struct Profile {
  std::vector<ThunkCost> thunks;  ///< In program order.
  std::vector<KindCost> kinds;    ///< The costliest first.
  double seconds = 0;
};

/// Runs the session with a profiler at least once, and until `seconds` have passed.
Profile profileRuns(Session& session, double seconds);

}  // namespace rlx::tools
