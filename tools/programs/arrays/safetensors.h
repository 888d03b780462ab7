// Hugging Face's .safetensors format: a length, a JSON header, and the arrays' bytes.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tools/programs/arrays/array.h"
#include "tools/programs/files/input_file.h"

namespace rlx::tools {

/// The format has no magic, so this is a guess from a file's first bytes.
bool startsAsSafetensors(std::string_view start);

/// Sizes are checked against the file before anything is allocated.
std::vector<std::pair<std::string, Array>> readSafetensors(const InputFile& file);

}  // namespace rlx::tools
