#pragma once

#include <filesystem>
#include <string_view>

#include "compiler/onnx/file/model.h"
#include "runtime/plan/checksum.h"

namespace rlx::compiler {

/// Tells binary from text by content, not by name. `checksum` takes in the file. Throws
/// CompileError, which says what the file is where it is not a model.
ModelSpec readModelFile(const std::filesystem::path& path, runtime::Checksum& checksum);

/// The text may have a byte order mark and CRLF line ends.
ModelSpec readModelText(std::string_view onnxText);

}  // namespace rlx::compiler
