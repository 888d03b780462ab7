#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/programs/arrays/array.h"

namespace rlx::tools {

struct Input {
  Array array;
  std::string file;  ///< Empty where the program made the array.
};

/// An entry for each of a plan's inputs, empty where none was given.
using Inputs = std::vector<std::optional<Input>>;

}  // namespace rlx::tools
