#pragma once

#include <string>

#include "tools/programs/arrays/array_file.h"

namespace rlx::tools {

/// A line with the output's name, type and shape, and one with its first values.
std::string previewText(const NamedTensor& output);

}  // namespace rlx::tools
