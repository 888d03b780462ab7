#pragma once

#include <filesystem>
#include <string>

namespace rlx::compiler {

/// What an ONNX model says of itself, as JSON: its inputs and outputs with their declared types,
/// its initializers' names, and its metadata. No weight is read from a binary model.
///
/// It is "null" for anything but a regular file that holds an ONNX model. Text must be of a model
/// that `readModelFile` has taken, since only that limits its nesting.
std::string declarationOf(const std::filesystem::path& path);

}  // namespace rlx::compiler
