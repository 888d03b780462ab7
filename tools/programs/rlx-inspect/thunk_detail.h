// What the page says of one thunk, beyond what the C API tells.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/execution/dims.h"
#include "runtime/plan/plan.h"

namespace rlx::tools {

/// As "float32[1, 56, 56, 64] Winograd 4x4" or "up to 16 trips". It may be empty.
std::string thunkDetail(const fb::Plan& plan, const fb::Thunk& thunk, runtime::Dims& dims);

struct Site {
  std::string text;  ///< As "CPU", "GPU, generated kernel", or "host: " and the reason.
  bool isFallback = false;
};

/// Where each thunk runs.
std::vector<Site> sitesOf(const runtime::Plan& plan);

}  // namespace rlx::tools
