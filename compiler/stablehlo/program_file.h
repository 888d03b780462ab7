#pragma once

#include <filesystem>
#include <string>

namespace rlx::compiler::stablehlo {

/// Whether the file is StableHLO rather than ONNX, by its extension or else by how it starts.
bool isProgramFile(const std::filesystem::path& path);

/// The whole text. Throws CompileError for a file that is missing, empty, too large or no text.
std::string readProgramFile(const std::filesystem::path& path);

}  // namespace rlx::compiler::stablehlo
