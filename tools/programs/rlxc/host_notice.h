#pragma once

#include "rlx/rlx.hpp"

namespace rlx::tools {

/// Tells the user which thunks of a device plan run on the host, and why.
void noticeHostThunks(const Plan& plan);

}  // namespace rlx::tools
