#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rlx/rlx.hpp"
#include "tools/programs/arrays/array.h"

namespace rlx::tools {

struct Input {
  Array array;
  std::string file;  ///< Empty where the program made the array.
};

/// An entry for each of a plan's inputs, empty where none was given.
using Inputs = std::vector<std::optional<Input>>;

/// Reads the values of `-i`: FILE.npz, NAME=FILE, or FILE.npy for a plan that needs one input.
/// The arrays come with the types that the plan wants.
Inputs readInputs(const Plan& plan, const std::vector<std::string>& arguments);

/// Fails, listing them, where inputs without a default were not given.
void requireInputs(const Plan& plan, const Inputs& inputs);

/// The inputs must outlive the session's runs.
void setInputs(Session& session, const Inputs& inputs);

}  // namespace rlx::tools
