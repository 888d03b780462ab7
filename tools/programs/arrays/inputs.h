#pragma once

#include <string>
#include <vector>

#include "rlx/rlx.hpp"
#include "tools/programs/arrays/input.h"

namespace rlx::tools {

/// Reads the values of `-i`: FILE.npz, NAME=FILE, or FILE.npy for a plan that needs one input.
/// The arrays come with the types that the plan wants.
Inputs readInputs(const Plan& plan, const std::vector<std::string>& arguments);

/// Fails, listing them, where inputs without a default were not given.
void requireInputs(const Plan& plan, const Inputs& inputs);

/// The inputs must outlive the session's runs.
void setInputs(Session& session, const Inputs& inputs);

}  // namespace rlx::tools
