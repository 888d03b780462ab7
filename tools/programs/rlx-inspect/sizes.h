// The concrete sizes at which a plan with symbolic shapes is drawn.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "runtime/plan/plan.h"

namespace rlx::tools {

using SizesByName = std::map<std::string, int64_t>;

enum class SizeSource : uint8_t { Flag, Profile, Bound, Typical };

struct ChosenSize {
  std::string name;
  int64_t value = 0;
  SizeSource source = SizeSource::Typical;
  bool isOfInput = false;  ///< Otherwise a thunk defines it, and only a run would tell.
};

/// One for each of the plan's symbols. A size that neither `flags` nor `profiled` gives is the one
/// that the compiler packed the arena for. Throws for a flag that names no symbol or is out of
/// range.
std::vector<ChosenSize> chooseSizes(const runtime::Plan& plan, const SizesByName& flags,
                                    const SizesByName& profiled);

}  // namespace rlx::tools
