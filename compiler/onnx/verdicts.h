#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace rlx::compiler {

struct NodeVerdict {
  std::string name;
  std::string opType;
  std::string refusal;  ///< Empty where nothing speaks against the node.
};

/// One for each node of an ONNX model's main graph, in the file's order, with its graphs and
/// functions. Every node that needs an unsupported operator is refused, and so is the one at which
/// the compiler stopped with `failure`, which may be empty. Throws CompileError for a bad file.
std::vector<NodeVerdict> verdictsOn(const std::filesystem::path& path, std::string_view failure);

}  // namespace rlx::compiler
