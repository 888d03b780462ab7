// Where a session would put each buffer, and when, worked out without running the plan.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "runtime/plan/plan.h"
#include "tools/programs/rlx-inspect/sizes.h"

namespace rlx::tools {

/// Time counts thunks in program order, so a loop's body appears once and each branch in turn.
struct Layout {
  struct Buffer {
    int64_t offset = 0;
    int64_t bytes = 0;
    size_t begin = 0;  ///< The thunk that first uses it.
    size_t end = 0;    ///< One past the last at which it is live.
    bool isOutput = false;
  };
  struct Step {
    size_t end = 0;      ///< One past the last thunk nested in it.
    std::string detail;  ///< Such as its result's type, or a loop's trips.
    std::string opens;   ///< The branch or later stage that it is the first thunk of.
    bool opensStage = false;
    int64_t liveBytes = 0;
  };

  std::vector<Buffer> buffers;  ///< Those of the arena that aren't empty.
  std::vector<Step> steps;      ///< One for each thunk.
  /// The sizes that it rests on, without those that follow from others.
  std::vector<ChosenSize> sizes;
  int64_t arenaBytes = 0;
  int64_t peakLiveBytes = 0;
  size_t growableCount = 0;
  /// Buffers that were left out, since at these sizes theirs is negative or impossibly large.
  size_t unsizedCount = 0;
  /// Whether the inputs' shapes meet what the compiler assumed of them.
  bool passesChecks = true;
};

/// `sizes` has one entry for each symbol.
Layout layOut(const runtime::Plan& plan, const std::vector<ChosenSize>& sizes);

}  // namespace rlx::tools
