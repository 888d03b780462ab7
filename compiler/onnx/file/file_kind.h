// Recognizes the files that get mistaken for models, by their first bytes.
#pragma once

#include <string_view>

namespace rlx::compiler {

std::string_view withoutByteOrderMark(std::string_view head);
bool isGitLfsPointer(std::string_view head);

/// Throws CompileError, saying what the file is and what to do, if it is of a known other kind.
void refuseOtherKinds(std::string_view head, std::string_view wanted = "an ONNX model");

}  // namespace rlx::compiler
