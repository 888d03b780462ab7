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

/// Where each thunk runs, as "CPU", "GPU, generated kernel", or "host: " and the reason.
std::vector<std::string> sitesOf(const runtime::Plan& plan);

}  // namespace rlx::tools
